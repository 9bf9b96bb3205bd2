# A missing source holds the whole pod back, with an event, until it appears. So does a missing key.
k create secret generic s --from-literal=a=1 >/dev/null
pod <<'Y'
restartPolicy: Never
volumes: [{ name: m, configMap: { name: late } }, { name: s, secret: { secretName: s, items: [{ key: b, path: b }] } }]
containers:
  - { name: a, image: @IMAGE@, command: ['true'] }
  - { name: b, image: @IMAGE@, command: [cat, /m/a, /s/b], volumeMounts: [{ name: m, mountPath: /m }, { name: s, mountPath: /s }] }
Y
eventually event_says FailedMount late; eventually event_says FailedMount 'secret key'; await $C.state.waiting.reason ContainerCreating
events FailedMount | grep -E 'late|secret key' | sort -u; show .status.phase '.status.containerStatuses[*].state.waiting.reason'
conditions PodReadyToStartContainers Initialized
k create configmap late --from-literal=a=one >/dev/null; k patch secret s -p '{"stringData":{"b":"two"}}' >/dev/null; succeeded; k logs p -c b
exit # The kubelet answers:
MountVolume.SetUp failed for volume "m" : configmap "late" not found
MountVolume.SetUp failed for volume "s" : references non-existent secret key: b
phase: Pending
containerStatuses[*].state.waiting.reason: ContainerCreating ContainerCreating
PodReadyToStartContainers: False
Initialized: True
onetwo
