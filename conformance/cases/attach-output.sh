# attach shows what comes from then on, keeps the two outputs apart, and ends with the container.
pod <<'Y'
restartPolicy: Never
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'echo before; until [ -e /tmp/end ]; do echo tick; sleep 0.3; done; echo aside >&2; echo last; sleep 1; exit 3'] }]
Y
ready; eventually logged tick; k attach -q p >out 2>err & eventually grep -q tick out
k exec p -- touch /tmp/end; wait $!; echo "exit $?"; echo "out: $(uniq out | xargs)"; echo "err: $(cat err)"
exit # The kubelet answers:
exit 0
out: tick last
err: aside
