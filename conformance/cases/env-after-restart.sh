# Variables are read again for each start of a container, and never in between.
k create configmap m --from-literal=A=old >/dev/null
pod 'labels: { tier: old }' <<'Y'
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'echo $A $TIER; until rm /tmp/end 2>/dev/null; do sleep 0.2; done; sleep 1']
    envFrom: [{ configMapRef: { name: m } }]
    env: [{ name: TIER, valueFrom: { fieldRef: { fieldPath: "metadata.labels['tier']" } } }]
Y
ready; k patch configmap m -p '{"data":{"A":"new"}}' >/dev/null; k label --overwrite pod p tier=new >/dev/null; poke
k exec p -- sh -c 'echo $A $TIER; touch /tmp/end'
await $C.restartCount 1; eventually logged .; k logs p
exit # The kubelet answers:
old old
new new
