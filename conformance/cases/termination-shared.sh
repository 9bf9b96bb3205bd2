# The containers of a pod share 12 KiB of messages evenly.
pod <<'Y'
restartPolicy: Never
initContainers: [{ name: i, image: @IMAGE@, command: ['true'] }]
containers:
  - { name: a, image: @IMAGE@, command: [sh, -c, 'seq 1000 1799 >/dev/termination-log'] }
  - { name: b, image: @IMAGE@, command: ['true'] }
  - { name: c, image: @IMAGE@, command: ['true'] }
Y
succeeded; field $C.state.terminated.message >message; echo "$(wc -c <message) bytes, from $(head -n 1 message)"
exit # The kubelet answers:
3072 bytes, from 1000
