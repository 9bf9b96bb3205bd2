# SIGTERM goes to process 1 alone, which ignores it unless it has a handler. The last status has each exit code.
pod 'finalizers: [example.com/hold]' <<'Y'
terminationGracePeriodSeconds: 5
containers:
  - { name: a, image: @IMAGE@, command: [sleep, '600'] }
  - { name: b, image: @IMAGE@, command: [sh, -c, 'trap "exit 42" TERM; echo up; sleep 600 & wait'] }
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'sleep 600 & trap "sleep 1; grep -q sleeping /proc/$!/status && exit 0; exit 9" TERM; echo up; wait']
Y
ready; eventually logged up -c b; eventually logged up -c c
k delete pod p --wait=false >/dev/null; failed
show '.status.containerStatuses[*].'{state.terminated.{exitCode,reason},ready,started,restartCount}; conditions Ready
release
exit # The kubelet answers:
containerStatuses[*].state.terminated.exitCode: 137 42 0
containerStatuses[*].state.terminated.reason: Error Error Completed
containerStatuses[*].ready: false false false
containerStatuses[*].started: false false false
containerStatuses[*].restartCount: 0 0 0
Ready: False PodFailed
