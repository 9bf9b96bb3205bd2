# An image change stops the old container gracefully, and keeps its state and its log as the previous ones.
pod <<'Y'
terminationGracePeriodSeconds: 30
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'trap "cat /tmp/hook; exit 5" TERM; echo up; sleep 600 & wait']
    lifecycle: { preStop: { exec: { command: [sh, -c, 'echo prestop >/tmp/hook'] } } }
Y
ready; eventually logged up; k set image pod/p c="$IMAGE2" >/dev/null; await $C.restartCount 1; ready
show $C.lastState.terminated.{reason,exitCode}; [ "$(field $C.image)" = "$IMAGE2" ] && echo "the status names the new image"
k logs p --previous; eventually events Killing; events Killing | sort -u
exit # The kubelet answers:
containerStatuses[0].lastState.terminated.reason: Error
containerStatuses[0].lastState.terminated.exitCode: 5
the status names the new image
up
prestop
Container c definition changed, will be restarted
