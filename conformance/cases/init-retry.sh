# A failed init container runs again, without those before it, and keeps its last state.
pod <<'Y'
restartPolicy: OnFailure
volumes: [{ name: v, emptyDir: {} }]
initContainers:
  - { name: a, image: @IMAGE@, command: [sh, -c, 'echo a >>/v/log'], volumeMounts: [{ name: v, mountPath: /v }] }
  - name: b
    image: @IMAGE@
    command: [sh, -c, 'echo b >>/v/log; [ -e /v/seen ] && exec echo second; touch /v/seen; echo first; exit 5']
    volumeMounts: [{ name: v, mountPath: /v }]
containers: [{ name: c, image: @IMAGE@, command: [cat, /v/log], volumeMounts: [{ name: v, mountPath: /v }] }]
Y
succeeded; k logs p -c c | xargs; k logs p -c b
show '.status.initContainerStatuses[*].'{restartCount,state.terminated.exitCode}
exit # The kubelet answers:
a b b
second
initContainerStatuses[*].restartCount: 0 1
initContainerStatuses[*].state.terminated.exitCode: 0 0
