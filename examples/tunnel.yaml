# Both clusters give their pods addresses in 10.88.0.0/16. The name is that of the `cluster` node.
apiVersion: farlet.io/v1alpha1
kind: TunnelEndpoint
metadata: { name: west }
spec:
  homePods: [{ cidr: 10.88.0.0/16, seenAs: 10.70.0.0/16 }]
  remotePods: [{ cidr: 10.88.0.0/16, seenAs: 10.71.0.0/16 }]
