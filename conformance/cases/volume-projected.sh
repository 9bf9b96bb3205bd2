# A projected volume joins its sources, the later one winning, and its token has the audience, life and pod asked for.
k create configmap m --from-literal=a=map --from-literal=both=map >/dev/null; k create secret generic s --from-literal=both=secret >/dev/null
pod <<'Y'
restartPolicy: Never
volumes:
  - name: v
    projected:
      defaultMode: 0440
      sources:
        - configMap: { name: m }
        - secret: { name: s }
        - secret: { name: absent, optional: true }
        - downwardAPI: { items: [{ path: pod/name, mode: 0600, fieldRef: { fieldPath: metadata.name } }] }
        - serviceAccountToken: { path: token, audience: vault, expirationSeconds: 1200 }
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'cd /v; for f in a both pod/name; do echo $f $(cat $f) $(stat -Lc %a $f); done; stat -Lc %a token; cat token']
    volumeMounts: [{ name: v, mountPath: /v }]
Y
succeeded; k logs p | head -n 4
claims=$(k logs p | tail -n 1 | cut -d. -f2 | tr _- /+ | base64 -d 2>/dev/null)
claim() { grep -o "\"$1\":[0-9]*" <<<"$claims" | cut -d: -f2; }
grep -oE '"aud":[^]]*]|"pod":[^}]*}' <<<"$claims" | masked; echo "lives $(($(claim exp) - $(claim iat))) s"
exit # The kubelet answers:
a map 440
both secret 440
pod/name p 600
440
"aud":["vault"]
"pod":{"name":"p","uid":"UID"}
lives 1200 s
