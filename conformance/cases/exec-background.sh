# What exec leaves in the background lives on in the container, and an exec ends with its container.
pod <<'Y'
restartPolicy: Never
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'until [ -e /tmp/end ]; do sleep 0.2; done'] }]
Y
ready; k exec p -- sh -c '(sleep 2; touch /tmp/later) >/dev/null 2>&1 </dev/null &'
eventually k exec p -- test -e /tmp/later; echo "it lived on"
k exec p -- sh -c 'sleep 1; touch /tmp/end; exec sleep 600' 2>&1; succeeded
exit # The kubelet answers:
it lived on
command terminated with exit code 137
