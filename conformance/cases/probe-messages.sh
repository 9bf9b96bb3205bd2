# What the Unhealthy event says for each kind of probe.
pod <<'Y'
containers:
  - { name: a, image: @IMAGE@, command: [sleep, '600'], readinessProbe: { exec: { command: [sh, -c, 'echo not yet; exit 1'] }, periodSeconds: 2, timeoutSeconds: 10 } }
  - { name: b, image: @IMAGE@, command: [httpd, -f, -p, '@PORT@', -h, /tmp], readinessProbe: { httpGet: { port: @PORT@, path: /absent }, periodSeconds: 2 } }
  - name: c
    image: @IMAGE@
    command: [sleep, '600']
    startupProbe: { exec: { command: [sh, -c, 'printf aside >&2; exit 1'] }, periodSeconds: 2, failureThreshold: 600, timeoutSeconds: 10 }
Y
for text in 'not yet' statuscode aside; do eventually event_says Unhealthy "$text"; events Unhealthy | grep "$text" | sort -u; done
events Unhealthy involvedObject.fieldPath | sort -u
exit # The kubelet answers:
Readiness probe failed: not yet
Readiness probe failed: HTTP probe failed with statuscode: 404
Startup probe failed: aside
spec.containers{a}
spec.containers{b}
spec.containers{c}
