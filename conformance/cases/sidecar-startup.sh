# What follows a sidecar waits for its startup probe.
pod <<'Y'
initContainers:
  - name: side
    image: @IMAGE@
    restartPolicy: Always
    command: [sleep, '600']
    startupProbe: { exec: { command: [test, -e, /tmp/ok] }, periodSeconds: 1, failureThreshold: 600, timeoutSeconds: 10 }
  - { name: next, image: @IMAGE@, command: ['true'] }
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
eventually events Unhealthy; eventually has $I.state.running
show .status.phase $I.{started,ready} '.status.initContainerStatuses[1].state.waiting.reason'; messages Initialized; columns
k exec p -c side -- touch /tmp/ok; ready; show $I.{started,ready}; columns
exit # The kubelet answers:
phase: Pending
initContainerStatuses[0].started: false
initContainerStatuses[0].ready: false
initContainerStatuses[1].state.waiting.reason: PodInitializing
Initialized: containers with incomplete status: [side next]
0/2 Init:0/2
initContainerStatuses[0].started: true
initContainerStatuses[0].ready: true
2/2 Running
