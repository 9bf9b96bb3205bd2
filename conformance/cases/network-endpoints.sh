# A Service shares connections among its ready pods, each at its own number for the named port, and refuses when it has none.
service web 'selector: { app: web }, ports: [{ port: 80, targetPort: http }]'
web a 8080; web b 9090; idle client; all_ready a b client
ip=$(service_ip web)
# Who answers 20 connections. Fails if one of them fails.
servers() {
  k exec client -- sh -ec "for i in \$(seq 20); do timeout 10 wget -qO- http://$ip/cgi-bin/who; done" >calls &&
    cut -d' ' -f1 calls | sort -u | xargs
}
echo "both ready: $(answer gives '^a b$' servers)"
k exec a -- rm /tmp/up; POD=a ready False
echo "a is not ready: $(answer gives '^b$' servers)"
echo "at its own address: $(answer ask client "$(pod_ip a):8080" | named)"
k delete pod b >/dev/null
echo "b is gone: $(answer refused client "$ip" 80)"
k exec a -- touch /tmp/up
echo "a is ready again: $(answer gives '^a$' servers)"
exit # The kubelet answers:
both ready: a b
a is not ready: b
at its own address: a sees <client>
b is gone: Connection refused
a is ready again: a
