# Why a container that has not started has no log.
pod <<'Y'
containers: [{ name: a, image: @IMAGE@, command: ['true'], envFrom: [{ secretRef: { name: absent } }] }]
Y
await $C.state.waiting.reason CreateContainerConfigError; k logs p 2>&1; k logs p --previous 2>&1; k delete pod p >/dev/null
pod <<'Y'
volumes: [{ name: v, secret: { secretName: absent } }]
containers: [{ name: a, image: @IMAGE@, command: ['true'], volumeMounts: [{ name: v, mountPath: /v }] }]
Y
await $C.state.waiting.reason ContainerCreating; k logs p 2>&1; k logs -f p 2>&1
exit # The kubelet answers:
Error from server (BadRequest): container "a" in pod "p" is waiting to start: CreateContainerConfigError
Error from server (BadRequest): previous terminated container "a" in pod "p" not found
Error from server (BadRequest): container "a" in pod "p" is waiting to start: ContainerCreating
Error from server (BadRequest): container "a" in pod "p" is waiting to start: ContainerCreating
