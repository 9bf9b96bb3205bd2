# The default folder is the root, a missing workingDir is made, also within a volume, and exec starts there too.
pod <<'Y'
volumes: [{ name: v, emptyDir: {} }]
containers:
  - { name: a, image: @IMAGE@, command: [sh, -c, 'pwd; sleep 600'] }
  - { name: b, image: @IMAGE@, command: [sh, -c, 'touch f && pwd; sleep 600'], workingDir: '/no/such dir' }
  - { name: c, image: @IMAGE@, command: [sh, -c, 'touch f && pwd; sleep 600'], workingDir: /v/new, volumeMounts: [{ name: v, mountPath: /v }] }
Y
ready; for name in a b c; do eventually logged / -c $name; echo "$(k logs p -c $name), exec: $(k exec p -c $name -- pwd)"; done
exit # The kubelet answers:
/, exec: /
/no/such dir, exec: /no/such dir
/v/new, exec: /v/new
