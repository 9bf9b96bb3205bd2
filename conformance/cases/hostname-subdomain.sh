# hostname and subdomain make a full name, which is in the hosts file, and with setHostnameAsFQDN is the host name.
for full in false true; do
  pod <<Y
restartPolicy: Never
hostname: web
subdomain: sub
setHostnameAsFQDN: $full
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'hostname; echo \$HOSTNAME; grep web /etc/hosts | cut -f2-'] }]
Y
  succeeded; k logs p | masked | sed -E 's/\.svc\.[a-z.]*/.svc.DOMAIN/'; k delete pod p >/dev/null
done
exit # The kubelet answers:
web
web
web.sub.NS.svc.DOMAIN	web
web.sub.NS.svc.DOMAIN
web.sub.NS.svc.DOMAIN
web.sub.NS.svc.DOMAIN	web
