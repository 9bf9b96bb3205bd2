# A pod that runs as a job of the private Slurm of `farlet dev --with slurm`.
apiVersion: v1
kind: Pod
metadata:
  name: slurm-hello
spec:
  restartPolicy: Never
  # Each partition is a node.
  nodeSelector: { kubernetes.io/hostname: slurm-main }
  tolerations:
    - key: virtual-kubelet.io/provider
      value: slurm
      effect: NoSchedule
  containers:
    - name: hello
      image: busybox
      command: [sh, -c, "echo Hello from a Slurm job; sleep 600"]
      resources:
        requests: { cpu: 1, memory: 64Mi }
