# An ephemeral container mounts the pod's volumes, and does not keep the pod from finishing.
pod <<'Y'
restartPolicy: Never
volumes: [{ name: v, emptyDir: {} }]
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'until [ -e /v/end ]; do sleep 0.2; done; sleep 2'], volumeMounts: [{ name: v, mountPath: /v }] }]
Y
ready; echo '{ "volumeMounts": [{ "name": "v", "mountPath": "/shared" }] }' >custom.json
k debug p -q --profile=general --custom=custom.json --image="$IMAGE" -c d -- sh -c 'touch /shared/end; sleep 600'
succeeded; await '.status.ephemeralContainerStatuses[0].state.terminated.exitCode' 137; show .status.phase
exit # The kubelet answers:
phase: Succeeded
