# The corners of $(NAME): runs of dollars, nesting, open brackets, empty values, and no second pass.
k create configmap m --from-literal='RAW=$(A)' --from-literal=FROM=map >/dev/null
pod <<'Y'
restartPolicy: Never
containers:
  - name: c
    image: @IMAGE@
    command: ['$(PROGRAM)', '[%s]\n']
    args: ['$$$(A)', '$$$$(A)', 'a$$b', '$', '$()', '$(A', '$(A))', '$($(A))', '$(A)$(A)', '$(EMPTY)', '$( A)', '$(a)', '$(RAW)', '$(REF)',
      '$(ESCAPED)', '$(USES)', '$(TWICE)', '$(SELF)', '$(PATH)', '$(HOSTNAME)', '$(KUBERNETES_PORT_443_TCP_PROTO)', '$(A$$']
    envFrom: [{ configMapRef: { name: m } }]
    env:
      - { name: PROGRAM, value: printf }
      - { name: A, value: one }
      - { name: EMPTY }
      - { name: REF, valueFrom: { configMapKeyRef: { name: m, key: RAW } } }
      - { name: ESCAPED, value: '$$(A)' }
      - { name: USES, value: '$(FROM)-$(RAW)' }
      - { name: TWICE, value: first }
      - { name: TWICE, value: '$(TWICE)-second' }
      - { name: SELF, value: '$(SELF)' }
Y
succeeded; k logs p
exit # The kubelet answers:
[$one]
[$$(A)]
[a$b]
[$]
[$()]
[$(A]
[one)]
[$($(A))]
[oneone]
[]
[$( A)]
[$(a)]
[$(A)]
[$(A)]
[$(A)]
[map-$(A)]
[first-second]
[$(SELF)]
[$(PATH)]
[$(HOSTNAME)]
[tcp]
[$(A$]
