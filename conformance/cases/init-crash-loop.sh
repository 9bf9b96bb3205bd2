# An init container that keeps failing backs off, and the pod stays Pending.
pod <<'Y'
initContainers: [{ name: a, image: @IMAGE@, command: [sh, -c, 'echo failing; exit 2'] }]
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
catch $I.state.waiting.reason CrashLoopBackOff
show .status.phase $I.{ready,lastState.terminated.exitCode} $C.state.waiting.reason; conditions Initialized; eventually logged failing -c a && echo failing
exit # The kubelet answers:
phase: Pending
initContainerStatuses[0].ready: false
initContainerStatuses[0].lastState.terminated.exitCode: 2
containerStatuses[0].state.waiting.reason: PodInitializing
Initialized: False ContainersNotInitialized
failing
