{{- with .Values.gateway }}
{{- if .enabled }}
{{- $variants := ($.Files.Get "generated.json" | fromJson).gateway }}
{{- $variant := printf "%s,%s" (ternary "" "podRanges" (empty .podRanges)) (ternary "" "hubRanges" (empty .hubRanges)) }}
{{- $image := $.Values.image | default (printf "farlet:%s" $.Chart.AppVersion) }}
{{- $text := get $variants $variant | toJson | replace "@namespace@" $.Release.Namespace }}
{{- $text = $text | replace "@podRanges@" (join "," .podRanges) | replace "@hubRanges@" (join "," .hubRanges) }}
{{- range $text | replace (quote "@image@") (toJson $image) | fromJsonArray }}
{{- if and (has .kind (list "DaemonSet" "Deployment")) $.Values.imagePullSecrets }}
  {{- $_ := set .spec.template.spec "imagePullSecrets" $.Values.imagePullSecrets }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
