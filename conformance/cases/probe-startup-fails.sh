# A failed startup probe kills the container for good in a Never pod.
pod <<'Y'
restartPolicy: Never
containers:
  - name: c
    image: @IMAGE@
    command: [sleep, '600']
    startupProbe: { exec: { command: ['false'] }, periodSeconds: 1, failureThreshold: 2 }
Y
failed; show $C.{state.terminated.{reason,exitCode},started,restartCount}
exit # The kubelet answers:
containerStatuses[0].state.terminated.reason: Error
containerStatuses[0].state.terminated.exitCode: 137
containerStatuses[0].started: false
containerStatuses[0].restartCount: 0
