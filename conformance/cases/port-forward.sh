# port-forward reaches a port of the pod, on both transports.
pod <<'Y'
volumes: [{ name: v, emptyDir: {} }]
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'echo page >/v/index.html; exec httpd -f -p @PORT@ -h /v']
    readinessProbe: { tcpSocket: { port: @PORT@ }, periodSeconds: 1 }
    volumeMounts: [{ name: v, mountPath: /v }]
Y
ready
for websockets in true false; do
  KUBECTL_PORT_FORWARD_WEBSOCKETS=$websockets kubectl -n "$NS" port-forward --address 127.0.0.1 p :$PORT >$websockets & eventually grep -q Forwarding $websockets
  curl -s --noproxy '*' "http://$(grep -om1 '127.0.0.1:[0-9]*' $websockets)/"; kill $!
done
exit # The kubelet answers:
page
page
