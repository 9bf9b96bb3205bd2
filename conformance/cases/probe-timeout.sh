# A probe that would succeed too late fails.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'], readinessProbe: { exec: { command: [sleep, '5'] }, periodSeconds: 2, timeoutSeconds: 1 } }]
Y
eventually events Unhealthy; await .status.phase Running; events Unhealthy | sort -u; show $C.{ready,started}
exit # The kubelet answers:
Readiness probe failed: command timed out: "sleep 5" timed out after 1s
containerStatuses[0].ready: false
containerStatuses[0].started: true
