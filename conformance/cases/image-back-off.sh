# A failed pull backs off, with events, while the pod's other container runs.
pod <<'Y'
containers: [{ name: a, image: @IMAGE@-absent, command: ['true'] }, { name: b, image: @IMAGE@, command: [sleep, '600'] }]
Y
await "$(of b).ready" true; eventually event_says Failed ErrImagePull; poke; eventually event_says Failed ImagePullBackOff; eventually events BackOff
show .status.phase; { events Pulling | grep absent; events Failed | cut -d'"' -f1,2; events BackOff; } | masked | LC_ALL=C sort -u
events BackOff type | sort -u
exit # The kubelet answers:
phase: Pending
Back-off pulling image "IMAGE-absent"
Error: ErrImagePull
Error: ImagePullBackOff
Failed to pull image "IMAGE-absent
Pulling image "IMAGE-absent"
Normal
