# A Service answers by name and by its variables, at a named target port, and to its own pod. The server sees the client's address.
service web 'selector: { app: web }, ports: [{ port: 80, targetPort: http }]'
web server 8080; all_ready server
# A container gets the variables of the Services that its node knew of when it started.
until idle client; all_ready client; k exec client -- env | grep -q ^WEB_; do k delete pod client >/dev/null; done
domain=$(domain_in client)
answer lookup client a "web.$NS.svc.$domain" | named
for host in web "web.$NS" "web.$NS.svc" "web.$NS.svc.$domain" "$(k exec client -- sh -c 'echo $WEB_SERVICE_HOST:$WEB_SERVICE_PORT')"; do
  echo "$host: $(answer ask client "$host")"
done | named
echo "its own pod reaches: $(answer ask server web | sed 's/ sees .*//')"
exit # The kubelet answers:
<service/web>
web: server sees <client>
web.NS: server sees <client>
web.NS.svc: server sees <client>
web.NS.svc.DOMAIN: server sees <client>
<service/web>:80: server sees <client>
its own pod reaches: server
