# The user is root unless the pod or, before it, the container names another. HOME follows, and volumes stay usable.
pod <<'Y'
securityContext: { runAsUser: 1234, runAsGroup: 4321 }
volumes: [{ name: v, emptyDir: {} }]
containers:
  - name: a
    image: @IMAGE@
    command: [sh, -c, 'touch /v/f && test -r /var/run/secrets/kubernetes.io/serviceaccount/token && echo $(id -u) $(id -g) $HOME $(stat -c %u /v/f) >/dev/stdout; sleep 600']
    volumeMounts: [{ name: v, mountPath: /v }]
  - { name: b, image: @IMAGE@, securityContext: { runAsUser: 65534 }, command: [sh, -c, 'echo $(id -un) $(id -g) $HOME; sleep 600'] }
  - { name: c, image: @IMAGE@, securityContext: { runAsUser: 0, runAsGroup: 0 }, command: [sh, -c, 'echo $(id -un) $(id -g) $HOME; sleep 600'] }
Y
ready; for name in a b c; do eventually logged . -c $name; echo "$(k logs p -c $name), exec: $(k exec p -c $name -- id -u)"; done
exit # The kubelet answers:
1234 4321 / 1234, exec: 1234
nobody 4321 /home, exec: 65534
root 0 /root, exec: 0
