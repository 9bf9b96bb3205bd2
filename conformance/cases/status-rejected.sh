# A pod that is bound to the node by name but does not select it is failed, with the reason.
pod <<Y
nodeName: $NODE
nodeSelector: { example.com/absent: 'yes' }
containers: [{ name: c, image: @IMAGE@, command: ['true'] }]
Y
failed; show .status.{reason,message}
exit # The kubelet answers:
reason: NodeAffinity
message: Pod was rejected: Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector
