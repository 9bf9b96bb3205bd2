# A later envFrom wins, odd keys are kept, binaryData is left out, and what is optional and missing sets nothing.
create <<'Y'
{ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "first" },
  "data": { "T_A": "first", "T_B": "first", "T_KEPT": "first", "1.odd-key": "odd" }, "binaryData": { "T_BINARY": "YQ==" } }
Y
k create secret generic second --from-literal=T_B=second >/dev/null
pod <<'Y'
restartPolicy: Never
containers:
  - name: c
    image: @IMAGE@
    command: [env]
    envFrom:
      - { configMapRef: { name: first } }
      - { secretRef: { name: second } }
      - { prefix: T_x., configMapRef: { name: first } }
      - { configMapRef: { name: absent, optional: true } }
      - { secretRef: { name: absent, optional: true } }
    env:
      - { name: T_KEPT, valueFrom: { configMapKeyRef: { name: first, key: absent, optional: true } } }
      - { name: T_NO_MAP, valueFrom: { configMapKeyRef: { name: absent, key: a, optional: true } } }
      - { name: T_NO_KEY, valueFrom: { secretKeyRef: { name: second, key: absent, optional: true } } }
      - { name: T_A, value: '' }
Y
succeeded; k logs p | grep -E '^(T_|1)' | LC_ALL=C sort
exit # The kubelet answers:
1.odd-key=odd
T_A=
T_B=second
T_KEPT=first
T_x.1.odd-key=odd
T_x.T_A=first
T_x.T_B=first
T_x.T_KEPT=first
