# A change to an image that cannot be pulled stops the container all the same, and changing back mends it.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
ready; k set image pod/p c="$IMAGE-absent" >/dev/null
pull_failed() { field $C.state.waiting.reason | grep -E 'ErrImagePull|ImagePullBackOff'; }
eventually pull_failed; show .status.phase $C.{ready,restartCount,lastState.terminated.exitCode}
k set image pod/p c="$IMAGE" >/dev/null; ready; show $C.restartCount
exit # The kubelet answers:
phase: Running
containerStatuses[0].ready: false
containerStatuses[0].restartCount: 0
containerStatuses[0].lastState.terminated.exitCode: 137
containerStatuses[0].restartCount: 1
