# Each missing source holds back its own container alone, and the status names it.
k create configmap m --from-literal=a=1 >/dev/null; k create secret generic s --from-literal=a=1 >/dev/null
pod <<'Y'
containers:
  - { name: a, image: @IMAGE@, command: [sleep, '600'], env: [{ name: A, valueFrom: { configMapKeyRef: { name: m, key: b } } }] }
  - { name: b, image: @IMAGE@, command: [sleep, '600'], env: [{ name: A, valueFrom: { secretKeyRef: { name: s, key: b } } }] }
  - { name: c, image: @IMAGE@, command: [sleep, '600'], env: [{ name: A, valueFrom: { configMapKeyRef: { name: absent, key: a } } }] }
  - { name: d, image: @IMAGE@, command: [sleep, '600'], envFrom: [{ secretRef: { name: absent } }] }
  - { name: e, image: @IMAGE@, command: [sleep, '600'] }
Y
await "$(of e).ready" true
for name in a b c d; do await "$(of $name).state.waiting.reason" CreateContainerConfigError; field "$(of $name).state.waiting.message" | masked; echo; done
show .status.phase; eventually event_says Failed 'secret "absent"'; events Failed | grep 'secret "absent"' | sort -u
exit # The kubelet answers:
couldn't find key b in ConfigMap NS/m
couldn't find key b in Secret NS/s
configmap "absent" not found
secret "absent" not found
phase: Pending
Error: secret "absent" not found
