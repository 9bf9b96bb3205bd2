# An optional source or key that is missing gives no file, and the file comes and goes with its source.
k create secret generic s --from-literal=a=1 >/dev/null
pod <<'Y'
volumes:
  - { name: m, configMap: { name: late, optional: true } }
  - { name: s, secret: { secretName: s, optional: true, items: [{ key: a, path: a }, { key: absent, path: b }] } }
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'], volumeMounts: [{ name: m, mountPath: /m }, { name: s, mountPath: /s }] }]
Y
files() { k exec p -- sh -c 'echo /m/* /s/*'; }
ready; files; k create configmap late --from-literal=a=1 >/dev/null; k delete secret s >/dev/null
eventually poked k exec p -- test -e /m/a -a ! -L /s/a; files
exit # The kubelet answers:
/m/* /s/a
/m/a /s/*
