# Mounts nest in any order, also in a read-only one. readOnly is for one mount alone, and a mount hides the image's files.
k create configmap m --from-literal=a=alpha >/dev/null
pod <<'Y'
restartPolicy: Never
volumes: [{ name: outer, emptyDir: {} }, { name: inner, emptyDir: {} }, { name: m, configMap: { name: m } }, { name: hides, emptyDir: {} }]
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'cat /o/deep/m/a; echo; touch /o/f /config/inner/g "/odd name,a:b/h" && ls /ro "/odd name,a:b"; touch /ro/x 2>&1; ls -A /var | wc -l']
    volumeMounts:
      - { name: m, mountPath: /o/deep/m }
      - { name: outer, mountPath: /o/ }
      - { name: outer, mountPath: /ro, readOnly: true }
      - { name: inner, mountPath: '/odd name,a:b' }
      - { name: inner, mountPath: /config/inner }
      - { name: m, mountPath: /config }
      - { name: hides, mountPath: /var }
Y
succeeded; k logs p
exit # The kubelet answers:
alpha
/odd name,a:b:
g
h

/ro:
deep
f
touch: /ro/x: Read-only file system
1
