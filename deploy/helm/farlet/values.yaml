# farlet's configuration, as in farlet.yaml. Write `{}` for a section with no keys.
# The files that it names are read from the Secret <release>-files.
config: {}

# Built from farlet's Dockerfile. Default: farlet:<the chart's version>.
image: ""
imagePullSecrets: []
replicas: 1

# Each replaces the default if it is set.
resources: {}
nodeSelector: {}
tolerations: []

# Further rules for the ClusterRole, for a provider of your own.
extraRules: []

# Joins the pods of real nodes to those of `local` and `slurm`, and has the relay for `kubelet.relay`.
# A cluster has one, and its release needs no `config`.
gateway:
  enabled: false
  # Of real pods, where the network plugin ignores podCIDR.
  podRanges: []
  # That farlet's pods may have, beside those that it chooses by itself.
  hubRanges: []
