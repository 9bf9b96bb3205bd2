# A subPath folder is made with the volume's mode, subPathExpr expands, and a file that an init container wrote can be mounted.
pod <<'Y'
restartPolicy: Never
volumes: [{ name: v, emptyDir: {} }]
initContainers: [{ name: i, image: @IMAGE@, command: [sh, -c, 'echo made >/v/file; mkdir /v/real; ln -s real /v/link'], volumeMounts: [{ name: v, mountPath: /v }] }]
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'touch /a/f /b/g /c/h; echo more >>/file; cat /all/file; cd /all; find . -type f | sort; stat -c %a /a']
    env: [{ name: NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }]
    volumeMounts:
      - { name: v, mountPath: /all }
      - { name: v, mountPath: /a, subPath: 'x/y z,w:v' }
      - { name: v, mountPath: /b, subPathExpr: 'logs/$(NAME)' }
      - { name: v, mountPath: /c, subPath: link }
      - { name: v, mountPath: /file, subPath: file }
Y
succeeded; k logs p -c c
exit # The kubelet answers:
made
more
./file
./logs/p/g
./real/h
./x/y z,w:v/f
777
