# Deletion stops a running init container, and nothing after it starts.
pod 'finalizers: [example.com/hold]' <<'Y'
terminationGracePeriodSeconds: 60
initContainers: [{ name: a, image: @IMAGE@, command: [sh, -c, 'trap "exit 3" TERM; echo up; sleep 600 & wait'] }]
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
eventually logged up -c a; k delete pod p --wait=false >/dev/null; failed
show $I.state.terminated.exitCode $C.{started,restartCount,containerID}; conditions Initialized
release
exit # The kubelet answers:
initContainerStatuses[0].state.terminated.exitCode: 3
containerStatuses[0].started: false
containerStatuses[0].restartCount: 0
containerStatuses[0].containerID: 
Initialized: False ContainersNotInitialized
