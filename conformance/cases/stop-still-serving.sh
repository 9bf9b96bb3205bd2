# A pod in its grace period is still running and ready, and takes an exec.
pod <<'Y'
terminationGracePeriodSeconds: 600
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'trap "echo term" TERM; echo up; until [ -e /tmp/end ]; do sleep 0.2; done; sleep 1'] }]
Y
ready; eventually logged up; k delete pod p --wait=false >/dev/null; eventually logged term
show .status.phase $C.ready; k exec p -- echo "exec still works"
k exec p -- touch /tmp/end
exit # The kubelet answers:
phase: Running
containerStatuses[0].ready: true
exec still works
