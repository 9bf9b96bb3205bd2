# How labels and annotations are written to files, and that the files follow a change.
pod 'labels: { b: "2", a: "1", example.com/c: "" }, annotations: { note: "q\"b\\s\n\tż\u0001\u00a0" }' <<'Y'
volumes:
  - name: v
    downwardAPI:
      items:
        - { path: labels, fieldRef: { fieldPath: metadata.labels } }
        - { path: annotations, fieldRef: { fieldPath: metadata.annotations } }
        - { path: one, fieldRef: { fieldPath: "metadata.labels['a']" } }
        - { path: cpu, resourceFieldRef: { containerName: c, resource: requests.cpu, divisor: 1m } }
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'], resources: { requests: { cpu: 5m } }, volumeMounts: [{ name: v, mountPath: /v }] }]
Y
files() { k exec p -- sh -c 'for f in labels one cpu; do cat /v/$f; echo "|"; done'; }
ready; files; k exec p -- grep ^note /v/annotations
k label --overwrite pod p a=changed b- >/dev/null; eventually poked k exec p -- grep -q changed /v/one; files
exit # The kubelet answers:
a="1"
b="2"
example.com/c=""|
1|
5|
note="q\"b\\s\n\tż\x01\u00a0"
a="changed"
example.com/c=""|
changed|
5|
