{{- if include "farlet.hasAdmission" . }}
{{- /* farlet fills it in with its address and authority. It is here so that uninstalling removes it. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "farlet.registration" . }}
{{- end }}
