# A second deletion with a shorter grace period cuts the first one short.
pod <<'Y'
terminationGracePeriodSeconds: 600
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'trap "echo term" TERM; echo up; while :; do sleep 0.2; done'] }]
Y
ready; eventually logged up; k delete pod p --wait=false >/dev/null; eventually logged term
show .status.phase $C.ready; k exec p -- echo "exec still works"
k delete pod p --grace-period=1 --timeout=60s >/dev/null && echo gone
exit # The kubelet answers:
phase: Running
containerStatuses[0].ready: true
exec still works
