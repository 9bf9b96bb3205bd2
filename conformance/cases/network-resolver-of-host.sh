# Under ClusterFirstWithHostNet, a pod on the node's network has the resolv.conf of any other pod.
show='containers: [{ name: c, image: @IMAGE@, command: [cat, /etc/resolv.conf] }]'
printf '%s\n' 'restartPolicy: Never' "$show" | POD=own pod
printf '%s\n' 'restartPolicy: Never' "$show" 'hostNetwork: true' 'dnsPolicy: ClusterFirstWithHostNet' | POD=host pod
for name in own host; do POD=$name succeeded; k logs $name >$name; done
echo "lines with the namespace's domain: $(grep -cF "$NS.svc" host)"
cmp -s own host && echo 'the same file'
exit # The kubelet answers:
lines with the namespace's domain: 1
the same file
