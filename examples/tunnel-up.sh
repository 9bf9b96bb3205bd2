#!/bin/sh
# Makes this host its cluster's gateway to another cluster. Run it as root, on both gateways.
set -eu
: "${PODS:?the pod range of this cluster}" "${ALIAS:?the range under which the other cluster sees those pods}"
: "${PEER_ALIAS:?the ALIAS of the other cluster}" "${PEER:?the address of the other gateway}"
: "${KEY_FILE:?the file with the private key of this gateway}" "${PEER_KEY:?the public key of the other gateway}"

ip link add wg0 type wireguard 2>/dev/null || wireguard-go wg0
wg set wg0 listen-port 51820 private-key "$KEY_FILE" \
  peer "$PEER_KEY" endpoint "$PEER:51820" allowed-ips "$PEER_ALIAS" persistent-keepalive 25

# Each side translates only its own range, so nothing but aliases crosses the link.
nft -f - <<RULES
table ip farlet {
  chain incoming {
    type nat hook prerouting priority dstnat
    iifname "wg0" dnat ip prefix to ip daddr map { $ALIAS : $PODS }
  }
  chain outgoing {
    type nat hook postrouting priority srcnat - 1
    oifname "wg0" snat ip prefix to ip saddr map { $PODS : $ALIAS }
  }
}
RULES

echo 1 >/proc/sys/net/ipv4/ip_forward
ip link set wg0 mtu 1420 up
ip route add "$PEER_ALIAS" dev wg0
