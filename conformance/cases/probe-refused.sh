# What the Unhealthy event says when nothing listens.
pod <<'Y'
containers:
  - { name: a, image: @IMAGE@, command: [sleep, '600'], readinessProbe: { tcpSocket: { port: @PORT@ }, periodSeconds: 1 } }
  - { name: b, image: @IMAGE@, command: [sleep, '600'], readinessProbe: { httpGet: { port: @PORT@, path: healthz }, periodSeconds: 1 } }
Y
eventually event_says Unhealthy 'failed: dial'; eventually event_says Unhealthy healthz; eventually has .status.podIP
events Unhealthy | sed "s/$(field .status.podIP):$PORT/ADDRESS/g" | LC_ALL=C sort -u
exit # The kubelet answers:
Readiness probe failed: Get "http://ADDRESS/healthz": dial tcp ADDRESS: connect: connection refused
Readiness probe failed: dial tcp ADDRESS: connect: connection refused
