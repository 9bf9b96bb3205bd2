# An init container that fails a Never pod also ends the sidecar before it.
pod <<'Y'
restartPolicy: Never
initContainers:
  - { name: side, image: @IMAGE@, restartPolicy: Always, command: [sleep, '600'] }
  - { name: bad, image: @IMAGE@, command: [sh, -c, 'exit 6'] }
containers: [{ name: c, image: @IMAGE@, command: ['true'] }]
Y
failed; eventually has $I.state.terminated
show '.status.initContainerStatuses[*].state.terminated.exitCode' $C.state.waiting.reason; conditions Ready
exit # The kubelet answers:
initContainerStatuses[*].state.terminated.exitCode: 137 6
containerStatuses[0].state.waiting.reason: PodInitializing
Ready: False PodFailed
