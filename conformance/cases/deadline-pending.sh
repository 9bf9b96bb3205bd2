# The deadline also ends a pod that never got past its init container.
pod <<'Y'
activeDeadlineSeconds: 600
initContainers: [{ name: a, image: @IMAGE@, command: [sleep, '600'] }]
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
eventually has $I.state.running; sleep 1; k patch pod p -p '{"spec":{"activeDeadlineSeconds":1}}' >/dev/null
failed; eventually has $I.state.terminated; show .status.reason $I.state.terminated.exitCode $C.containerID
exit # The kubelet answers:
reason: DeadlineExceeded
initContainerStatuses[0].state.terminated.exitCode: 137
containerStatuses[0].containerID: 
