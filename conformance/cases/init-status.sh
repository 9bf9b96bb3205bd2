# What a pod shows while its second init container runs, which logs and exec can reach.
pod <<'Y'
initContainers:
  - { name: z, image: @IMAGE@, command: ['true'] }
  - { name: m, image: @IMAGE@, command: [sh, -c, 'echo working; until [ -e /tmp/end ]; do sleep 0.2; done; sleep 1'] }
  - { name: a, image: @IMAGE@, command: ['true'] }
containers: [{ name: y2, image: @IMAGE@, command: [sleep, '600'] }, { name: b, image: @IMAGE@, command: [sleep, '600'] }]
Y
await '.status.initContainerStatuses[1].started' true; eventually logged working -c m
show .status.phase '.status.initContainerStatuses[*].'{name,ready,started,state.waiting.reason} '.status.containerStatuses[*].'{name,state.waiting.reason}
conditions PodReadyToStartContainers Initialized Ready; messages Initialized Ready; columns
k logs p -c a 2>&1; k logs p -c b 2>&1
k exec p -c m -- touch /tmp/end; ready
show '.status.initContainerStatuses[*].'{ready,started}; columns
exit # The kubelet answers:
phase: Pending
initContainerStatuses[*].name: z m a
initContainerStatuses[*].ready: true false false
initContainerStatuses[*].started: false true false
initContainerStatuses[*].state.waiting.reason: PodInitializing
containerStatuses[*].name: b y2
containerStatuses[*].state.waiting.reason: PodInitializing PodInitializing
PodReadyToStartContainers: True
Initialized: False ContainersNotInitialized
Ready: False ContainersNotReady
Initialized: containers with incomplete status: [m a]
Ready: containers with unready status: [y2 b]
0/2 Init:1/3
Error from server (BadRequest): container "a" in pod "p" is waiting to start: PodInitializing
Error from server (BadRequest): container "b" in pod "p" is waiting to start: PodInitializing
initContainerStatuses[*].ready: true true true
initContainerStatuses[*].started: false false false
2/2 Running
