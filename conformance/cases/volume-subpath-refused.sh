# A subPath that leads out of its volume, or names a variable that is not set, keeps its container from starting.
pod <<'Y'
volumes: [{ name: v, emptyDir: {} }]
initContainers: [{ name: i, image: @IMAGE@, command: [ln, -s, .., /v/out], volumeMounts: [{ name: v, mountPath: /v }] }]
containers:
  - { name: a, image: @IMAGE@, command: [sleep, '600'], volumeMounts: [{ name: v, mountPath: /v, subPath: out }] }
  - { name: b, image: @IMAGE@, command: [sleep, '600'], volumeMounts: [{ name: v, mountPath: /v, subPathExpr: '$(NOPE)' }] }
  - { name: c, image: @IMAGE@, command: [sleep, '600'], env: [{ name: UP, value: .. }], volumeMounts: [{ name: v, mountPath: /v, subPathExpr: '$(UP)' }] }
Y
for name in a b c; do await "$(of $name).state.waiting.reason" CreateContainerConfigError; field "$(of $name).state.waiting.message"; echo; done
exit # The kubelet answers:
failed to prepare subPath for volumeMount "v" of container "a"
missing value for NOPE
unable to provision SubPath `..`: must not contain '..'
