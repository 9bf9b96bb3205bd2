# Every variable of a Service with named and UDP ports. A headless one has none, and the pod's own value wins.
create <<'Y'
apiVersion: v1
kind: Service
metadata: { name: my-app }
spec: { ports: [{ name: dns-udp, port: 53, protocol: UDP }, { name: web, port: 80 }] }
Y
k create service clusterip my-headless --clusterip=None --tcp=80 >/dev/null; sleep 2
pod <<'Y'
restartPolicy: Never
containers:
  - { name: c, image: @IMAGE@, command: [env], env: [{ name: MY_COPY, value: '$(MY_APP_SERVICE_PORT_WEB)' }, { name: MY_APP_SERVICE_PORT_WEB, value: own }] }
Y
succeeded; k logs p | grep ^MY_ | sed "s/$(k get service my-app -o 'jsonpath={.spec.clusterIP}')/IP/" | LC_ALL=C sort
exit # The kubelet answers:
MY_APP_PORT=udp://IP:53
MY_APP_PORT_53_UDP=udp://IP:53
MY_APP_PORT_53_UDP_ADDR=IP
MY_APP_PORT_53_UDP_PORT=53
MY_APP_PORT_53_UDP_PROTO=udp
MY_APP_PORT_80_TCP=tcp://IP:80
MY_APP_PORT_80_TCP_ADDR=IP
MY_APP_PORT_80_TCP_PORT=80
MY_APP_PORT_80_TCP_PROTO=tcp
MY_APP_SERVICE_HOST=IP
MY_APP_SERVICE_PORT=53
MY_APP_SERVICE_PORT_DNS_UDP=53
MY_APP_SERVICE_PORT_WEB=own
MY_COPY=80
