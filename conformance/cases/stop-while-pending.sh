# A pod that is deleted before its containers ever ran ends as Failed.
pod 'finalizers: [example.com/hold]' <<'Y'
containers: [{ name: c, image: @IMAGE@, command: ['true'], envFrom: [{ configMapRef: { name: absent } }] }]
Y
await $C.state.waiting.reason CreateContainerConfigError; k delete pod p --wait=false >/dev/null; failed
show $C.{state.terminated.{reason,exitCode},restartCount}
release
exit # The kubelet answers:
containerStatuses[0].state.terminated.reason: ContainerStatusUnknown
containerStatuses[0].state.terminated.exitCode: 137
containerStatuses[0].restartCount: 0
