# Probes and an HTTP hook reach their own pod, although another listens on the same port.
for name in a b; do
  POD=$name pod <<Y
terminationGracePeriodSeconds: 30
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'touch /tmp/$name /tmp/stop-$name; exec httpd -f -vv -p 80 -h /tmp']
    readinessProbe: { httpGet: { port: 80, path: /$name }, periodSeconds: 1, timeoutSeconds: 30 }
    startupProbe: { tcpSocket: { port: 80 }, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 120 }
    lifecycle: { preStop: { httpGet: { port: 80, path: /stop-$name } } }
Y
done
all_ready a b
pod <<'Y'
containers:
  - { name: tcp, image: @IMAGE@, command: [sleep, '600'], readinessProbe: { tcpSocket: { port: 80 }, periodSeconds: 5, timeoutSeconds: 30 } }
  - { name: http, image: @IMAGE@, command: [sleep, '600'], readinessProbe: { httpGet: { port: 80, path: /a }, periodSeconds: 5, timeoutSeconds: 30 } }
Y
eventually event_says Unhealthy 'failed: dial.*refused'; eventually event_says Unhealthy 'failed: Get.*refused'
await .status.phase Running; echo "with no server of its own: $(columns)"
k logs -f a >a & eventually grep -q url: a
k delete pod a --wait=false >/dev/null; eventually grep -q url:/stop a; k logs b >b
for name in a b; do echo "$name was asked for: $(grep -o 'url:.*' $name | cut -c5- | sort -u | xargs)"; done
k delete pod a b --grace-period=1 --wait=false --ignore-not-found >/dev/null
exit # The kubelet answers:
with no server of its own: 0/2 Running
a was asked for: /a /stop-a
b was asked for: /b
