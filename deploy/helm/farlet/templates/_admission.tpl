{{- /* Not empty if the webhooks are on, as they are with an empty section. */}}
{{- define "farlet.hasAdmission" -}}
{{- if and (hasKey .Values.config "admission") (not (deepEqual .Values.config.admission false)) }}true{{ end -}}
{{- end }}

{{- /* The name of the MutatingWebhookConfiguration. */}}
{{- define "farlet.registration" -}}
{{- if not .Values.config.providers }}farlet{{ else }}
{{- $entry := first .Values.config.providers }}
{{- $node := default $entry.type $entry.node }}
{{- if gt (len $node) 63 }}{{ $node = printf "%s-%s" (trunc 54 $node) (sha256sum $node | trunc 8) }}{{ end }}
{{- printf "farlet-%s" $node -}}
{{- end }}
{{- end }}
