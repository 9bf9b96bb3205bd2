# Exit codes come through as they are, and the pod is Running until its last container ends.
pod <<'Y'
restartPolicy: Never
containers:
  - { name: a, image: @IMAGE@, command: [sh, -c, 'exit 255'] }
  - { name: b, image: @IMAGE@, command: [sh, -c, 'exit 137'] }
  - { name: c, image: @IMAGE@, command: [sh, -c, 'exit 256'] }
  - { name: d, image: @IMAGE@, command: [sh, -c, 'until [ -e /tmp/end ]; do sleep 0.2; done; sleep 1'] }
Y
for name in a b; do await "$(of $name).state.terminated.reason" Error; done
await "$(of c).state.terminated.reason" Completed; await "$(of d).ready" true
show .status.phase; conditions Ready; messages Ready
k exec p -c d -- touch /tmp/end; failed
show '.status.containerStatuses[*].state.terminated.'{exitCode,reason,signal} .status.{reason,message}
conditions Initialized ContainersReady Ready
exit # The kubelet answers:
phase: Running
Ready: False ContainersNotReady
Ready: containers with unready status: [a b c]
containerStatuses[*].state.terminated.exitCode: 255 137 0 0
containerStatuses[*].state.terminated.reason: Error Error Completed Completed
containerStatuses[*].state.terminated.signal: 
reason: 
message: 
Initialized: True
ContainersReady: False PodFailed
Ready: False PodFailed
