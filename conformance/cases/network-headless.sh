# A headless Service names its ready pods: all together, each as hostname.subdomain, and with their ports in SRV records.
service set 'clusterIP: None, selector: { app: web }, ports: [{ name: http, port: 80 }]'
web a 80 $'hostname: first\nsubdomain: set'; web b 80 $'hostname: second\nsubdomain: set'; idle client; all_ready a b client
domain=$(domain_in client); name=set.$NS.svc.$domain
answer lines 2 lookup client a "$name" | named | sort
answer lines 2 lookup client srv "_http._tcp.$name" | sed -E 's/^[0-9]+ [0-9]+ //' | named
for host in first second; do
  eventually lookup client a "$host.$name"
  echo "$host.set: $(answer ask client $host.set)"
done | named
k exec a -- hostname -f | named
k exec a -- rm /tmp/up
echo "a is not ready: $(answer lines 1 lookup client a "$name" | named)"
exit # The kubelet answers:
<a>
<b>
80 first.set.NS.svc.DOMAIN
80 second.set.NS.svc.DOMAIN
first.set: a sees <client>
second.set: b sees <client>
first.set.NS.svc.DOMAIN
a is not ready: <b>
