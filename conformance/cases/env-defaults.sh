# A container that asks for nothing gets the image's variables, HOME, HOSTNAME and the API's address, and no others.
k create service clusterip unlinked --tcp=80 >/dev/null
pod <<'Y'
restartPolicy: Never
enableServiceLinks: false
containers: [{ name: c, image: @IMAGE@, command: [env] }]
Y
succeeded; k logs p | sed -E 's/^(KUBERNETES_[^=]*)=.*/\1/' | LC_ALL=C sort
exit # The kubelet answers:
HOME=/root
HOSTNAME=p
KUBERNETES_PORT
KUBERNETES_PORT_443_TCP
KUBERNETES_PORT_443_TCP_ADDR
KUBERNETES_PORT_443_TCP_PORT
KUBERNETES_PORT_443_TCP_PROTO
KUBERNETES_SERVICE_HOST
KUBERNETES_SERVICE_PORT
KUBERNETES_SERVICE_PORT_HTTPS
PATH=/bin
