# observedGeneration follows the spec. A change that concerns no container restarts none and moves no time.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
times() { field .status.startTime; field '.status.conditions[*].lastTransitionTime'; field $C.state.running.startedAt; field $C.containerID; }
ready; show .status.observedGeneration; before=$(times); sleep 1
k label pod p a=b >/dev/null; k patch pod p -p '{"spec":{"activeDeadlineSeconds":3600}}' >/dev/null
await .status.observedGeneration 2; show '.status.conditions[*].observedGeneration'; [ "$(times)" = "$before" ] && echo "nothing moved"
exit # The kubelet answers:
observedGeneration: 1
conditions[*].observedGeneration: 2 2 2 2 2
nothing moved
