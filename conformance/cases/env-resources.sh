# Resource fields round up, reach into other containers, and fall back on zero for requests and the node for limits.
pod <<'Y'
restartPolicy: Never
initContainers:
  - { name: first, image: @IMAGE@, command: ['true'], resources: { limits: { memory: 100M, cpu: 1100m, ephemeral-storage: 1Gi }, requests: { cpu: 1m } } }
containers:
  - name: c
    image: @IMAGE@
    command: [env]
    resources: { requests: { memory: 1500Ki } }
    env:
      - { name: R_BYTES, valueFrom: { resourceFieldRef: { resource: requests.memory } } }
      - { name: R_MI, valueFrom: { resourceFieldRef: { resource: requests.memory, divisor: 1Mi } } }
      - { name: R_K, valueFrom: { resourceFieldRef: { resource: requests.memory, divisor: 1k } } }
      - { name: R_NO_CPU, valueFrom: { resourceFieldRef: { resource: requests.cpu } } }
      - { name: R_OTHER_CPU, valueFrom: { resourceFieldRef: { containerName: first, resource: limits.cpu } } }
      - { name: R_OTHER_MI, valueFrom: { resourceFieldRef: { containerName: first, resource: limits.memory, divisor: 1Mi } } }
      - { name: R_OTHER_DEFAULTED, valueFrom: { resourceFieldRef: { containerName: first, resource: requests.memory, divisor: 1M } } }
      - { name: R_OTHER_DISK, valueFrom: { resourceFieldRef: { containerName: first, resource: limits.ephemeral-storage, divisor: 1Mi } } }
      - { name: NODE_CPU, valueFrom: { resourceFieldRef: { resource: limits.cpu, divisor: 1m } } }
Y
succeeded; k logs p | grep ^R_ | LC_ALL=C sort
cpu=$(kubectl get node "$NODE" -o 'jsonpath={.status.allocatable.cpu}'); [[ $cpu = *m ]] || cpu=${cpu}000m
k logs p | grep -qx "NODE_CPU=${cpu%m}" && echo "no limit means the node's allocatable"
exit # The kubelet answers:
R_BYTES=1536000
R_K=1536
R_MI=2
R_NO_CPU=0
R_OTHER_CPU=2
R_OTHER_DEFAULTED=100
R_OTHER_DISK=1024
R_OTHER_MI=96
no limit means the node's allocatable
