# Until its first probe a container is not ready, and a liveness probe that has not run yet does no harm.
pod <<'Y'
containers:
  - { name: a, image: @IMAGE@, command: [sleep, '600'], readinessProbe: { exec: { command: ['true'] }, initialDelaySeconds: 600, periodSeconds: 1 } }
  - { name: b, image: @IMAGE@, command: [sleep, '600'], livenessProbe: { exec: { command: ['false'] }, initialDelaySeconds: 600, periodSeconds: 1, failureThreshold: 1 } }
  - { name: c, image: @IMAGE@, command: [sleep, '600'], readinessProbe: { exec: { command: ['true'] }, initialDelaySeconds: 3, periodSeconds: 1, timeoutSeconds: 10 } }
Y
await "$(of c).ready" true; show '.status.containerStatuses[*].'{ready,started,restartCount}; columns
exit # The kubelet answers:
containerStatuses[*].ready: false true true
containerStatuses[*].started: true true true
containerStatuses[*].restartCount: 0 0 0
2/3 Running
