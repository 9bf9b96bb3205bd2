# kubernetes.default.svc is the address in KUBERNETES_SERVICE_HOST, and an HTTPS server answers at its port.
idle p; ready
read -r host port < <(k exec p -- sh -c 'echo $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT')
[ "$(answer lookup p a "kubernetes.default.svc.$(domain_in p)")" = "$host" ] && echo 'the name and the variable agree'
# busybox cannot speak the API server's TLS, but the server's complaint about plain HTTP shows that it was reached.
plain() { k exec p -- timeout 10 wget -qO- "http://$1:$port/" 2>&1; }
for at in kubernetes.default.svc "$host"; do answer gives 'HTTP/1' plain "$at"; done
exit # The kubelet answers:
the name and the variable agree
wget: server returned error: HTTP/1.0 400 Bad Request
wget: server returned error: HTTP/1.0 400 Bad Request
