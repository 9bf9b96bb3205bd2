# The rest of the downward API: absent labels, annotations with line breaks, the UID, the account and the lists of addresses.
pod 'annotations: { example.com/note: "a \"b\"\n$(ACCOUNT)" }' <<'Y'
restartPolicy: Never
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'echo "$ID $HOST $HOSTS $IPS"; echo "[${ABSENT-unset}] [$ACCOUNT] [$NOTE] [$USES]"; sleep 600']
    env:
      - { name: ID, valueFrom: { fieldRef: { fieldPath: metadata.uid } } }
      - { name: HOST, valueFrom: { fieldRef: { fieldPath: status.hostIP } } }
      - { name: HOSTS, valueFrom: { fieldRef: { fieldPath: status.hostIPs } } }
      - { name: IPS, valueFrom: { fieldRef: { fieldPath: status.podIPs } } }
      - { name: ABSENT, valueFrom: { fieldRef: { fieldPath: "metadata.labels['absent']" } } }
      - { name: ACCOUNT, valueFrom: { fieldRef: { fieldPath: spec.serviceAccountName } } }
      - { name: NOTE, valueFrom: { fieldRef: { fieldPath: "metadata.annotations['example.com/note']" } } }
      - { name: USES, value: 'as $(ACCOUNT)' }
Y
ready; eventually logged 'as default'; k logs p | tail -n +2
expected="$(field .metadata.uid) $(field .status.hostIP) $(field '.status.hostIPs[*].ip' | tr ' ' ,) $(field '.status.podIPs[*].ip' | tr ' ' ,)"
[ "$(k logs p | head -n 1)" = "$expected" ] && echo "UID and addresses match"
exit # The kubelet answers:
[] [default] [a "b"
$(ACCOUNT)] [as default]
UID and addresses match
