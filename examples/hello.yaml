# The pod that `farlet dev` runs. It says hello, then stays up so that `kubectl exec` has something to enter.
apiVersion: v1
kind: Pod
metadata:
  name: hello
  labels:
    farlet.io/example: hello
spec:
  restartPolicy: Never
  # The runtime `process` mounts nothing, and would warn of the token that every pod gets.
  automountServiceAccountToken: false
  nodeSelector: { kubernetes.io/hostname: host }
  # A farlet node is tainted, so that only pods that ask for it land there.
  tolerations:
    - key: virtual-kubelet.io/provider
      value: local
      effect: NoSchedule
  containers:
    - name: hello
      # The runtime `process` ignores the image, and runs the command on the host.
      image: busybox
      command:
        - sh
        - -c
        - |
          echo "Hello from pod $POD_NAME on node $NODE_NAME"
          exec sleep infinity
      env:
        - name: POD_NAME
          valueFrom: { fieldRef: { fieldPath: metadata.name } }
        - name: NODE_NAME
          valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
