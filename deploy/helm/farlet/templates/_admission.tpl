{{- /* Not empty if the webhooks are on, as they are with an empty section. */}}
{{- define "farlet.hasAdmission" -}}
{{- if and (hasKey .Values.config "admission") (not (deepEqual .Values.config.admission false)) }}true{{ end -}}
{{- end }}

{{- /* The name of the MutatingWebhookConfiguration. */}}
{{- define "farlet.registration" -}}
{{- $fixed := list }}
{{- range .Values.config.providers }}{{ if not .peered }}{{ $fixed = append $fixed . }}{{ end }}{{ end }}
{{- if not $fixed }}farlet{{ else }}
{{- $entry := first $fixed }}
{{- $node := default $entry.type $entry.node }}
{{- if gt (len $node) 63 }}{{ $node = printf "%s-%s" (trunc 54 $node) (sha256sum $node | trunc 8) }}{{ end }}
{{- printf "farlet-%s" $node -}}
{{- end }}
{{- end }}
