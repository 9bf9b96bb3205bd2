# OnFailure leaves a finished container alone while it restarts another, and the pod then succeeds.
pod <<'Y'
restartPolicy: OnFailure
volumes: [{ name: v, emptyDir: {} }]
initContainers: [{ name: first, image: @IMAGE@, command: [sh, -c, 'echo init >>/v/log'], volumeMounts: [{ name: v, mountPath: /v }] }]
containers:
  - { name: a, image: @IMAGE@, command: ['true'] }
  - { name: b, image: @IMAGE@, command: [sh, -c, '[ -e /v/seen ] && exec cat /v/log; touch /v/seen; exit 1'], volumeMounts: [{ name: v, mountPath: /v }] }
Y
succeeded; show '.status.containerStatuses[*].'{restartCount,state.terminated.exitCode} $I.restartCount; k logs p -c b
exit # The kubelet answers:
containerStatuses[*].restartCount: 0 1
containerStatuses[*].state.terminated.exitCode: 0 0
initContainerStatuses[0].restartCount: 0
init
