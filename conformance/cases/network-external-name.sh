# A Service of the type ExternalName is an alias in DNS.
service web 'selector: { app: web }, ports: [{ port: 80 }]'
web server; idle client; all_ready server client
domain=$(domain_in client)
eventually lookup client a "web.$NS.svc.$domain"
service alias "type: ExternalName, externalName: web.$NS.svc.$domain"
{ answer lines 2 lookup client a "alias.$NS.svc.$domain"; answer ask client alias; } | named
exit # The kubelet answers:
<service/web>
web.NS.svc.DOMAIN
server sees <client>
