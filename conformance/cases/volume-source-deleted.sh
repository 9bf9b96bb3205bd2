# A running pod keeps the files of a source that is deleted.
k create configmap m --from-literal=a=kept >/dev/null
pod <<'Y'
volumes: [{ name: v, configMap: { name: m } }]
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'], volumeMounts: [{ name: v, mountPath: /v }] }]
Y
ready; k delete configmap m >/dev/null; poke; sleep 3; conditions Ready; k exec p -- cat /v/a
exit # The kubelet answers:
Ready: True
kept
