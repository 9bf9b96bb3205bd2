{{- if include "farlet.hasAdmission" . }}
{{- $entry := first .Values.config.providers }}
{{- $node := default $entry.type $entry.node }}
{{- if gt (len $node) 63 }}{{ $node = printf "%s-%s" (trunc 54 $node) (sha256sum $node | trunc 8) }}{{ end }}
{{- /* farlet fills it in with its address and authority. It is here so that uninstalling removes it. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: farlet-{{ $node }}
{{- end }}
