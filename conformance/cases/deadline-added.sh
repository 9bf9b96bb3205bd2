# A deadline that is added to a running pod stops it gracefully, and nothing restarts.
pod <<'Y'
terminationGracePeriodSeconds: 30
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'trap "echo term; exit 0" TERM; echo up; sleep 600 & wait'] }]
Y
ready; eventually logged up; sleep 1; k patch pod p -p '{"spec":{"activeDeadlineSeconds":1}}' >/dev/null
failed; eventually has $C.state.terminated
show .status.{reason,message} $C.{state.terminated.exitCode,restartCount}; conditions Ready; k logs p
eventually events DeadlineExceeded; events DeadlineExceeded | sort -u; events DeadlineExceeded type | sort -u
exit # The kubelet answers:
reason: DeadlineExceeded
message: Pod was active on the node longer than the specified deadline
containerStatuses[0].state.terminated.exitCode: 0
containerStatuses[0].restartCount: 0
Ready: False PodFailed
up
term
Pod was active on the node longer than the specified deadline
Normal
