# A preStop hook that outlasts the grace period is cut off, and the container still gets SIGTERM and a moment to act on it.
pod 'finalizers: [example.com/hold]' <<'Y'
terminationGracePeriodSeconds: 3
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'trap "exit 42" TERM; echo up; sleep 600 & wait']
    lifecycle: { preStop: { exec: { command: [sleep, '600'] } } }
Y
ready; eventually logged up; began=$SECONDS; k delete pod p --wait=false >/dev/null; failed
[ $((SECONDS - began)) -ge 2 ] && echo "the hook had the grace period"
show $C.state.terminated.exitCode; release
exit # The kubelet answers:
the hook had the grace period
containerStatuses[0].state.terminated.exitCode: 42
