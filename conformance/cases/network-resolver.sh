# dnsPolicy chooses between the cluster's resolver and the node's, and dnsConfig adds to either or stands alone.
more="dnsConfig: { nameservers: [192.0.2.53], searches: [one.test, two.test], options: [{ name: ndots, value: '2' }, { name: no-tld-query }] }"
policy() { printf '%s\n' "dnsPolicy: $2" "${3:-}" 'restartPolicy: Never' 'containers: [{ name: c, image: @IMAGE@, command: [cat, /etc/resolv.conf] }]' | POD=$1 pod; }
policy cluster ClusterFirst; policy node Default; policy merged ClusterFirst "$more"; policy alone None "$more"
policy host ClusterFirst 'hostNetwork: true'
pods='cluster node merged alone host'
for name in $pods; do POD=$name succeeded; k logs $name >$name; done
values() { awk -v key=$1 '$1 == key { $1 = ""; print }' $2 | xargs; }
resolver=$(values nameserver cluster) inherited=$(values search node) domain=$(values search cluster | cut -d' ' -f3)
# The node's own settings differ from machine to machine, so they are only compared.
for name in cluster merged alone; do
  search=$(values search $name)
  echo "$name:"
  echo "  nameserver $(values nameserver $name | sed "s/^$resolver/CLUSTER/")"
  if [ $name != alone ] && [[ $search != *"$inherited"* ]]; then echo "  lacks the node's search domains"; fi
  echo "  search ${search/${inherited:+ $inherited}/}"
  echo "  options $(values options $name | xargs -n1 | sort | xargs)"
done | named
for name in node host; do echo "$name: $(grep -cF "$NS.svc" $name) lines with the namespace's domain"; done
[ "$(values search host)/$(values options host)" = "$inherited/$(values options node)" ] && echo 'host searches as node does'
exit # The kubelet answers:
cluster:
  nameserver CLUSTER
  search NS.svc.DOMAIN svc.DOMAIN DOMAIN
  options ndots:5
merged:
  nameserver CLUSTER 192.0.2.53
  search NS.svc.DOMAIN svc.DOMAIN DOMAIN one.test two.test
  options ndots:2 no-tld-query
alone:
  nameserver 192.0.2.53
  search one.test two.test
  options ndots:2 no-tld-query
node: 0 lines with the namespace's domain
host: 0 lines with the namespace's domain
host searches as node does
