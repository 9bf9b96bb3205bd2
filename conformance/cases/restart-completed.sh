# With Always, an exit of 0 restarts too and then backs off. The log of a waiting container is that of its last run.
pod <<'Y'
volumes: [{ name: v, emptyDir: {} }]
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'echo >>/v/runs; wc -l </v/runs; sleep 1'], volumeMounts: [{ name: v, mountPath: /v }] }]
Y
catch $C.state.waiting.reason CrashLoopBackOff
field $C.state.waiting.message | sed -E 's/back-off [0-9]+s/back-off Ns/' | masked; echo
show .status.phase $C.lastState.terminated.{reason,exitCode}
is_last() { [ "$(k logs p)" -gt "$(field $C.restartCount)" ]; }
eventually is_last && echo "the log is of the last run"
eventually events BackOff; events BackOff | masked | sort -u; events BackOff type | sort -u
exit # The kubelet answers:
back-off Ns restarting failed container=c pod=p_NS(UID)
phase: Running
containerStatuses[0].lastState.terminated.reason: Completed
containerStatuses[0].lastState.terminated.exitCode: 0
the log is of the last run
Back-off restarting failed container c in pod p_NS(UID)
Warning
