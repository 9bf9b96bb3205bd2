# HTTP and TCP probes reach the container; a startup probe holds liveness back.
pod <<'Y'
volumes: [{ name: v, emptyDir: {} }]
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'echo ok >/v/healthz; sleep 4; exec httpd -f -p @PORT@ -h /v']
    ports: [{ name: web, containerPort: @PORT@ }]
    startupProbe: { tcpSocket: { port: @PORT@ }, periodSeconds: 1, failureThreshold: 60 }
    livenessProbe: { tcpSocket: { port: web }, periodSeconds: 1, failureThreshold: 2 }
    readinessProbe: { httpGet: { port: web, path: /healthz }, periodSeconds: 1, failureThreshold: 1 }
    volumeMounts: [{ name: v, mountPath: /v }]
Y
ready; show $C.{started,restartCount}
k exec p -- rm /v/healthz; ready False; show $C.restartCount
exit # The kubelet answers:
containerStatuses[0].started: true
containerStatuses[0].restartCount: 0
containerStatuses[0].restartCount: 0
