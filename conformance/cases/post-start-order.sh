# The next container waits for the postStart hook of the one before it.
pod <<'Y'
volumes: [{ name: v, emptyDir: {} }]
containers:
  - name: z
    image: @IMAGE@
    command: [sleep, '600']
    lifecycle: { postStart: { exec: { command: [sh, -c, 'sleep 3; echo hook >>/v/log'] } } }
    volumeMounts: [{ name: v, mountPath: /v }]
  - { name: a, image: @IMAGE@, command: [sh, -c, 'echo next >>/v/log; cat /v/log; sleep 600'], volumeMounts: [{ name: v, mountPath: /v }] }
Y
ready; eventually logged next -c a; k logs p -c a
exit # The kubelet answers:
hook
next
