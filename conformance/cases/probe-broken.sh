# A probe that cannot be run, for want of its program or its port's name, never makes a container ready and never kills one.
pod <<'Y'
containers:
  - { name: a, image: @IMAGE@, command: [sleep, '600'], readinessProbe: { exec: { command: [no-such-program] }, timeoutSeconds: 10, periodSeconds: 1 } }
  - { name: b, image: @IMAGE@, command: [sleep, '600'], livenessProbe: { exec: { command: [no-such-program] }, timeoutSeconds: 10, periodSeconds: 1, failureThreshold: 1 } }
  - { name: c, image: @IMAGE@, command: [sleep, '600'], livenessProbe: { tcpSocket: { port: unnamed }, periodSeconds: 1, failureThreshold: 1 } }
Y
await .status.phase Running; for kind in Liveness Readiness; do eventually event_says Unhealthy $kind; done
# What must not happen needs time in which it could.
sleep 7; show '.status.containerStatuses[*].'{ready,restartCount}
events Unhealthy | sed 's/^(combined from similar events): //' | cut -d: -f1 | LC_ALL=C sort -u
exit # The kubelet answers:
containerStatuses[*].ready: false true true
containerStatuses[*].restartCount: 0 0 0
Liveness probe errored and resulted in unknown state
Readiness probe errored and resulted in unknown state
