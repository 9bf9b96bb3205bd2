# A pod has an address of its own, which its status, variables and hosts file give, and which outlasts a container.
pod <<'Y'
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'until [ -e /tmp/end ]; do sleep 0.2; done']
    env:
      - { name: IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
      - { name: IPS, valueFrom: { fieldRef: { fieldPath: status.podIPs } } }
Y
ready; ip=$(pod_ip p)
[ "$ip" != "$(field .status.hostIP)" ] && echo "not the host's"
look() {
  show .status.podIP .status.podIPs[0].ip
  k exec p -- sh -c 'echo "variables: $IP ${IPS%,*}"; echo "hostname: $(hostname) $(hostname -i)"; grep -wF "$IP" /etc/hosts'
  echo "interface: $(k exec p -- ip -o address | grep -owF "$ip" | sort -u)"
}
look | sed "s/$ip/IP/g" | tee before
k exec p -- touch /tmp/end; await $C.restartCount 1; ready
look | sed "s/$ip/IP/g" | diff before - && echo 'the same after a restart'
exit # The kubelet answers:
not the host's
podIP: IP
podIPs[0].ip: IP
variables: IP IP
hostname: p IP
IP	p
interface: IP
the same after a restart
