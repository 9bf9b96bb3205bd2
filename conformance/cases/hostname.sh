# The host name is the pod's name. Its hosts file knows that name, localhost and the aliases, for every container.
pod <<'Y'
hostAliases: [{ ip: 192.0.2.1, hostnames: [one.test, two.test] }, { ip: '2001:db8::1', hostnames: [six.test] }]
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
ready; k exec p -- sh -c 'hostname; cat /etc/hostname; test -f /etc/resolv.conf && echo resolv.conf'
k exec p -- cat /etc/hosts | sed "s/^$(field .status.podIP)\tp$/IP\tp/"
exit # The kubelet answers:
p
p
resolv.conf
# Kubernetes-managed hosts file.
127.0.0.1	localhost
::1	localhost ip6-localhost ip6-loopback
fe00::0	ip6-localnet
fe00::0	ip6-mcastprefix
fe00::1	ip6-allnodes
fe00::2	ip6-allrouters
IP	p

# Entries added by HostAliases.
192.0.2.1	one.test	two.test
2001:db8::1	six.test
