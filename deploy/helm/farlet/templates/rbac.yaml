{{- if or .Values.config (not (default dict .Values.gateway).enabled) }}
{{- $data := .Files.Get "generated.json" | fromJson }}
{{- $config := .Values.config }}
{{- $kubelet := default dict $config.kubelet }}
{{- $core := $data.core.always }}
{{- if $config.providers }}{{ $core = concat $core $data.core.providers }}{{ end }}
{{- if not $kubelet.clientCAFile }}{{ $core = concat $core $data.core.clusterClientCA }}{{ end }}
{{- if $kubelet.relay }}{{ $core = concat $core $data.core.relay }}{{ end }}
{{- if $kubelet.serverTLSBootstrap }}{{ $core = concat $core $data.core.serverTLSBootstrap }}{{ end }}
{{- if include "farlet.hasAdmission" . }}
  {{- $core = concat $core $data.core.admission }}
  {{- range $data.core.registration }}{{ $core = append $core (set . "name" (include "farlet.registration" $)) }}{{ end }}
{{- end }}

{{- $parts := list (dict "rights" $core "options" dict) }}
{{- range $config.providers }}
  {{- $provider := get $data.providers .type | default (dict "rights" $data.core.resolvers) }}
  {{- $rights := $provider.rights }}
  {{- if or .outageTolerance $provider.toleratesOutages }}{{ $rights = concat $rights $data.core.outageTolerance }}{{ end }}
  {{- $parts = append $parts (dict "rights" $rights "options" . "namespaces" .namespaces) }}
{{- end }}
{{- range $name, $options := $config.controllers }}
  {{- $parts = append $parts (dict "rights" (get $data.controllers $name).rights "options" (default dict $options)) }}
{{- end }}

{{- $rules := dict "" .Values.extraRules }}
{{- range $part := $parts }}
  {{- range $right := $part.rights }}
    {{- $namespaces := list (default "" $right.namespace) }}
    {{- if and $right.forPods $part.namespaces }}{{ $namespaces = $part.namespaces }}{{ end }}
    {{- if $right.nodeNamespace }}{{ $namespaces = list (print $right.nodeNamespace (default $part.options.type $part.options.node)) }}{{ end }}
    {{- range $key, $value := $right.only }}
      {{- if not (deepEqual (get $part.options $key) $value) }}{{ $namespaces = list }}{{ end }}
    {{- end }}
    {{- range $key, $value := $right.unless }}
      {{- if deepEqual (get $part.options $key) $value }}{{ $namespaces = list }}{{ end }}
    {{- end }}
    {{- $rule := dict "apiGroups" (list $right.group) "resources" (list $right.resource) "verbs" $right.verbs }}
    {{- if $right.name }}{{ $_ := set $rule "resourceNames" (list $right.name) }}{{ end }}
    {{- if $right.forNode }}{{ $_ := set $rule "resourceNames" (list (default $part.options.type $part.options.node)) }}{{ end }}
    {{- range $namespaces }}{{ $_ := set $rules . (append (get $rules . | default list) $rule) }}{{ end }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- $name := printf "%s:%s" .Release.Namespace .Release.Name }}
{{- range $namespace, $own := $rules }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "") }}
{{- $metadata := dict "name" $name }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{ toYaml (uniq $own) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }} }
subjects: [{ kind: ServiceAccount, namespace: {{ quote $.Release.Namespace }}, name: {{ quote $.Release.Name }} }]
{{- end }}
{{- end }}
