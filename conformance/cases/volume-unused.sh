# A volume that no container mounts holds nothing back, and a pod can decline its token.
pod <<'Y'
restartPolicy: Never
automountServiceAccountToken: false
volumes: [{ name: v, configMap: { name: absent } }]
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'test -e /var/run/secrets || echo no token'] }]
Y
succeeded; k logs p
exit # The kubelet answers:
no token
