# Deletion stops a running init container, and nothing after it starts.
pod 'finalizers: [example.com/hold]' <<'Y'
terminationGracePeriodSeconds: 60
initContainers: [{ name: a, image: @IMAGE@, command: [sh, -c, 'trap "exit 3" TERM; echo up; sleep 600 & wait'] }]
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
eventually logged up -c a; k delete pod p --wait=false >/dev/null; failed
show $I.state.terminated.exitCode $C.{started,restartCount,containerID}; conditions Initialized
release
