# The fields of a running pod's status.
pod <<'Y'
automountServiceAccountToken: false
volumes: [{ name: v, emptyDir: {} }]
containers:
  - name: c
    image: @IMAGE@
    command: [sleep, '600']
    resources: { requests: { cpu: 10m, memory: 8Mi } }
    volumeMounts: [{ name: v, mountPath: /a }, { name: v, mountPath: /b, readOnly: true }]
Y
ready; show .status.{qosClass,'conditions[*].'{type,status}} $C.{started,lastState,allocatedResources,volumeMounts}
[ "$(field '.status.podIPs[0].ip') $(field '.status.hostIPs[0].ip')" = "$(field .status.podIP) $(field .status.hostIP)" ] && echo "the lists of addresses match"
field $C.state | tr 0-9 N; echo; field $C.resources.requests.memory; echo
