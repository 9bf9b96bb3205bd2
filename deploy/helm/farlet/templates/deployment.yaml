{{- if or .Values.config (not (default dict .Values.gateway).enabled) }}
{{- $data := .Files.Get "generated.json" | fromJson }}
{{- $template := $data.podTemplate }}
{{- $config := deepCopy .Values.config }}
{{- if not (or $config.providers $config.controllers) }}{{ fail "there is nothing to run: set config.providers or config.controllers" }}{{ end }}
{{- if $config.storage }}{{ fail "storage is a folder of a host: run that farlet there" }}{{ end }}
{{- range $config.providers }}
  {{- if (get $data.providers .type | default dict).onHost }}{{ fail (printf "the provider %s runs on its host: run that farlet there" .type) }}{{ end }}
{{- end }}
{{- range $key := keys $config }}
  {{- if or (has $key $template.dropped.top) (hasPrefix "x-" $key) }}{{ $_ := unset $config $key }}{{ end }}
{{- end }}
{{- range $name := $template.dropped.sections }}
  {{- if kindIs "map" (get $config $name) }}{{ range $template.dropped.keys }}{{ $_ := unset (get $config $name) . }}{{ end }}{{ end }}
{{- end }}
{{- range $key, $value := $template.config }}{{ $_ := set $config $key $value }}{{ end }}
{{- $text := toJson $config }}

{{- $name := .Release.Name }}
{{- $labels := dict "app.kubernetes.io/name" "farlet" "app.kubernetes.io/instance" $name }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels }}
{{- $container := set $template.container "image" (.Values.image | default (printf "farlet:%s" .Chart.AppVersion)) }}
{{- with .Values.resources }}{{ $_ := set $container "resources" . }}{{ end }}
{{- $pod := $template.pod }}
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
  {{- if $value }}{{ $_ := set $pod $key $value }}{{ end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  farlet.json: {{ toJson $text }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $metadata }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    type: {{ ternary "RollingUpdate" "Recreate" (gt (int .Values.replicas) 1) }}
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {{ set $template.annotations "farlet.io/config-checksum" (sha256sum $text) | toJson }}
    spec:
      {{- toYaml $pod | nindent 6 }}
      serviceAccountName: {{ quote $name }}
      containers: {{ toYaml (list $container) | nindent 8 }}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: { name: {{ quote $name }} }
              - secret: { name: {{ printf "%s-files" $name | quote }}, optional: true }
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
{{- end }}
