# readOnlyRootFilesystem covers /tmp too, but not volumes, /dev/shm or the termination message.
pod <<'Y'
restartPolicy: Never
volumes: [{ name: v, emptyDir: {} }]
containers:
  - name: c
    image: @IMAGE@
    securityContext: { readOnlyRootFilesystem: true }
    command: [sh, -c, 'for f in /f /tmp/f /var/tmp/f /root/f /etc/hosts /new/v/f /dev/shm/f /dev/termination-log; do (: >>$f) 2>/dev/null && echo $f; done; :']
    volumeMounts: [{ name: v, mountPath: /new/v }]
Y
succeeded; k logs p
exit # The kubelet answers:
/etc/hosts
/new/v/f
/dev/shm/f
/dev/termination-log
