# The safe sysctls of the network are set for the pod that asks for them, and for no other.
settings=(ip_local_port_range='40000 40100' ip_local_reserved_ports=40050 ip_unprivileged_port_start=500 ping_group_range='0 0'
  tcp_syncookies=2 tcp_keepalive_time=601 tcp_keepalive_intvl=31 tcp_keepalive_probes=4 tcp_fin_timeout=21
  tcp_rmem='4096 65000 1000000' tcp_wmem='4096 17000 1000000')
sysctls=$(for one in "${settings[@]}"; do printf "{ name: net.ipv4.%s, value: '%s' }, " "${one%=*}" "${one#*=}"; done)
read_all() { k exec "$1" -- sh -c 'cd /proc/sys/net/ipv4; grep -H ^ "$@"' sh "${settings[@]%=*}"; }
idle p "securityContext: { sysctls: [$sysctls] }"; ready; read_all p | tee set
idle other; all_ready other; read_all other >unset
echo "another pod has $(wc -l <unset) such settings, and shares $(grep -v ^ping unset | grep -cxFf set) of the values"
exit # The kubelet answers:
ip_local_port_range:40000	40100
ip_local_reserved_ports:40050
ip_unprivileged_port_start:500
ping_group_range:0	0
tcp_syncookies:2
tcp_keepalive_time:601
tcp_keepalive_intvl:31
tcp_keepalive_probes:4
tcp_fin_timeout:21
tcp_rmem:4096	65000	1000000
tcp_wmem:4096	17000	1000000
another pod has 11 such settings, and shares 0 of the values
