# A failed postStart hook kills its container.
pod <<'Y'
restartPolicy: Never
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'], lifecycle: { postStart: { exec: { command: [sh, -c, 'exit 9'] } } } }]
Y
failed; show $C.{state.terminated.{reason,exitCode},restartCount}
for reason in FailedPostStartHook Killing; do eventually events $reason; events $reason | sort -u; done
exit # The kubelet answers:
containerStatuses[0].state.terminated.reason: Error
containerStatuses[0].state.terminated.exitCode: 137
containerStatuses[0].restartCount: 0
PostStartHook failed
FailedPostStartHook
