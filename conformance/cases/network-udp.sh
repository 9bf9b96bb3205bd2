# Datagrams pass both ways, directly and through a Service, with the client's address, and answers come from the address asked.
# busybox has no UDP server. But tftp connects its socket to whoever sends to it first, and then repeats its request there.
meet='tftp -g -r x -l /dev/null $0 $1 & while kill -0 $!; do netstat -un | grep ESTABLISHED && break; sleep 0.1; done'
POD=server pod 'labels: { app: udp }' <<Y
securityContext: { sysctls: [{ name: net.ipv4.ip_local_port_range, value: 5000 5000 }] }
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'while :; do $meet; wait; done 2>/dev/null', 127.0.0.1, '9']
    ports: [{ name: data, containerPort: 5000, protocol: UDP }]
Y
service udp 'selector: { app: udp }, ports: [{ port: 69, targetPort: data, protocol: UDP }]'
idle one; idle two; all_ready server one two
exchange() {
  local near far
  read -r _ _ _ near far _ <<<"$(k exec "$1" -- sh -c "$meet; sleep 1; kill \$!" "$2" "$3")"
  [ -n "$far" ] || return
  echo "$1 hears from $far"
  k logs server | awk -v port="${near#*:}" 'split($5, from, ":") && from[2] == port { seen = from[1] } END { if (!seen) exit 1; print "server hears from", seen }'
}
{ answer exchange one "$(pod_ip server)" 5000; answer exchange two "$(service_ip udp)" 69; } | named
exit # The kubelet answers:
one hears from <server>:5000
server hears from <one>
two hears from <service/udp>:69
server hears from <two>
