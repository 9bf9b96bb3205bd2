# An update adds and removes keys and leaves no old copy. A subPath keeps the old content until its container restarts.
k create secret generic s --from-literal=a=old --from-literal=gone=1 >/dev/null
pod <<'Y'
volumes: [{ name: v, secret: { secretName: s } }]
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'until [ -e /tmp/end ]; do sleep 0.2; done; sleep 1']
    volumeMounts: [{ name: v, mountPath: /v }, { name: v, mountPath: /etc/one, subPath: a }]
Y
ready; k patch secret s -p '{"data":{"gone":null},"stringData":{"a":"new","added":"1"}}' >/dev/null
eventually poked k exec p -- sh -c 'grep -q new /v/a && [ -e /v/added -a ! -L /v/gone -a $(ls -A /v | wc -l) = 4 ]'
k exec p -- sh -c 'echo $(ls /v) $(cat /etc/one); touch /tmp/end'
await $C.restartCount 1; ready; k exec p -- cat /etc/one
exit # The kubelet answers:
a added old
new
