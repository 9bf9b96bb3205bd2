# A new image for a sidecar restarts it alone. One for a finished init container does nothing.
pod <<'Y'
initContainers:
  - { name: once, image: @IMAGE@, command: ['true'] }
  - { name: side, image: @IMAGE@, restartPolicy: Always, command: [sleep, '600'] }
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
ready; k set image pod/p once="$IMAGE2" side="$IMAGE2" >/dev/null; await '.status.initContainerStatuses[1].restartCount' 1; ready
show '.status.initContainerStatuses[*].restartCount' $C.restartCount
exit # The kubelet answers:
initContainerStatuses[*].restartCount: 0 1
containerStatuses[0].restartCount: 0
