# A server that listens on 127.0.0.1 alone fails its probe and refuses other pods, but answers port-forward.
pod <<'Y'
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'echo here >/tmp/index.html; httpd -p 127.0.0.1:80 -h /tmp; touch /tmp/up; sleep 600']
    startupProbe: { exec: { command: [sh, -c, 'until [ -e /tmp/up ]; do sleep 0.1; done'] }, periodSeconds: 1, timeoutSeconds: 60 }
    readinessProbe: { tcpSocket: { port: 80 }, periodSeconds: 1, timeoutSeconds: 30 }
Y
idle other; all_ready other; eventually event_says Unhealthy refused; await $C.started true
events Unhealthy | grep -i refused | sort -u | named; conditions Ready
answer refused other "$(pod_ip p)" 80
kubectl -n "$NS" port-forward --address 127.0.0.1 p :80 >out & eventually grep -q Forwarding out
curl -s --noproxy '*' "http://$(grep -om1 '127.0.0.1:[0-9]*' out)/"
exit # The kubelet answers:
Readiness probe failed: dial tcp <p>:80: connect: connection refused
Ready: False ContainersNotReady
Connection refused
here
