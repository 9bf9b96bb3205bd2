# A pod that runs in the second cluster of `farlet dev --with cluster`, as a plain process.
apiVersion: v1
kind: Pod
metadata:
  name: cluster-hello
  labels:
    farlet.io/example: cluster-hello
spec:
  restartPolicy: Never
  # The runtime `process` mounts nothing, and would warn of the token that every pod gets.
  automountServiceAccountToken: false
  # The whole remote cluster is one node.
  nodeSelector: { kubernetes.io/hostname: west }
  tolerations:
    - key: virtual-kubelet.io/provider
      value: cluster
      effect: NoSchedule
  containers:
    - name: hello
      image: busybox
      command:
        - sh
        - -c
        - |
          echo "Hello from another cluster, behind node $NODE_NAME"
          exec sleep infinity
      env:
        - name: NODE_NAME
          valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
