# Without stdinOnce the input stays open for the next attach.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, stdin: true, command: [sh, -c, 'while read line; do echo "got $line"; done; echo closed; sleep 600'] }]
Y
ready
for word in one two; do echo $word | kubectl -n "$NS" attach -qi p >/dev/null & eventually logged $word; kill $! 2>/dev/null; done
sleep 1; k logs p
exit # The kubelet answers:
got one
got two
