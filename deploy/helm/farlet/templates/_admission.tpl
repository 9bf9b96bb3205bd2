{{- /* Not empty if the webhooks are on, as they are with an empty section. */}}
{{- define "farlet.hasAdmission" -}}
{{- if and (hasKey .Values.config "admission") (not (deepEqual .Values.config.admission false)) }}true{{ end -}}
{{- end }}
