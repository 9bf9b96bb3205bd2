# Four pods that are updated in place, one at a time. The node `host` of `farlet dev` ignores the image's name.
apiVersion: apps.kusionstack.io/v1alpha1
kind: CollaSet
metadata:
  name: web
spec:
  replicas: 4
  selector:
    matchLabels: { app: web }
  updateStrategy:
    podUpgradePolicy: InPlaceIfPossible
    rollingUpdate: { maxUnavailable: 1 }
  template:
    metadata:
      labels: { app: web }
    spec:
      automountServiceAccountToken: false
      nodeSelector: { kubernetes.io/hostname: host }
      tolerations: [{ key: virtual-kubelet.io/provider, operator: Exists }]
      containers:
        - name: web
          image: web:1
          command: [sleep, infinity]
