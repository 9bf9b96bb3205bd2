# A sidecar restarts even in a Never pod and after an exit of 0, and its readiness counts for the pod's.
pod <<'Y'
restartPolicy: Never
volumes: [{ name: v, emptyDir: {} }]
initContainers:
  - name: side
    image: @IMAGE@
    restartPolicy: Always
    command: [sh, -c, 'until rm /v/end 2>/dev/null; do sleep 0.2; done']
    readinessProbe: { exec: { command: [test, -e, /v/ok] }, periodSeconds: 1, timeoutSeconds: 10 }
    volumeMounts: [{ name: v, mountPath: /v }]
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'], volumeMounts: [{ name: v, mountPath: /v }] }]
Y
await $C.ready true; show .status.phase $I.{started,ready}; conditions Initialized Ready; messages Ready; columns
k exec p -c c -- touch /v/end; await $I.restartCount 1
k exec p -c c -- touch /v/ok; ready
show $I.lastState.terminated.reason $C.restartCount; conditions Initialized
exit # The kubelet answers:
phase: Running
initContainerStatuses[0].started: true
initContainerStatuses[0].ready: false
Initialized: True
Ready: False ContainersNotReady
Ready: containers with unready status: [side]
1/2 Running
initContainerStatuses[0].lastState.terminated.reason: Completed
containerStatuses[0].restartCount: 0
Initialized: True
