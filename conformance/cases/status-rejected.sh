# A pod that is bound to the node by name but does not fit it is failed, with the reason.
pod <<Y
nodeName: $NODE
containers: [{ name: c, image: @IMAGE@, command: ['true'], resources: { requests: { cpu: '100000' } } }]
Y
failed; show .status.reason; field .status.message | cut -d, -f1,2; k delete pod p >/dev/null
pod <<Y
nodeName: $NODE
nodeSelector: { example.com/absent: 'yes' }
containers: [{ name: c, image: @IMAGE@, command: ['true'] }]
Y
failed; show .status.{reason,message}
exit # The kubelet answers:
reason: OutOfcpu
Pod was rejected: Node didn't have enough resource: cpu, requested: 100000000
reason: NodeAffinity
message: Pod was rejected: Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector
