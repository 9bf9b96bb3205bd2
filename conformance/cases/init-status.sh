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
