{{- $data := .Files.Get "generated.json" | fromJson }}
{{- $parts := dict }}
{{- range .Values.config.providers }}{{ $_ := set $parts .type (get $data.providers .type) }}{{ end }}
{{- range $name, $_ := .Values.config.controllers }}{{ $_ := set $parts $name (get $data.controllers $name) }}{{ end }}
{{- range $part := $parts }}
{{- range (default dict $part).crds }}
{{- /* Deleting a definition would delete every object of its kind. */}}
{{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
