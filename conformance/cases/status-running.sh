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
exit # The kubelet answers:
qosClass: Burstable
conditions[*].type: PodReadyToStartContainers Initialized Ready ContainersReady PodScheduled
conditions[*].status: True True True True True
containerStatuses[0].started: true
containerStatuses[0].lastState: {}
containerStatuses[0].allocatedResources: {"cpu":"10m","memory":"8Mi"}
containerStatuses[0].volumeMounts: [{"mountPath":"/a","name":"v"},{"mountPath":"/b","name":"v","readOnly":true,"recursiveReadOnly":"Disabled"}]
the lists of addresses match
{"running":{"startedAt":"NNNN-NN-NNTNN:NN:NNZ"}}
8Mi
