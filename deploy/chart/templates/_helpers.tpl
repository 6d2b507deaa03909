{{- define "selector" -}}
app.kubernetes.io/name: varnish-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "selector" . | nindent 2 }}
{{- end }}

{{/* One per release, so that two can share a namespace. */}}
{{- define "lease" -}}
{{ .Release.Name }}-leader-election-lock
{{- end }}

{{- define "image" -}}
{{- $c := .Values.container -}}
{{- $name := list $c.registry $c.repository | compact | join "/" -}}
{{- $version := $c.digest | empty | ternary (print ":" ($c.tag | default .Chart.AppVersion)) (print "@" $c.digest) -}}
{{- $c.image | default (print $name $version) | quote -}}
{{- end }}

{{/* Binds the operator's account. Takes the root context, the role's kind and name, and a namespace or "". */}}
{{- define "binding" -}}
{{- $root := index . 0 }}{{ $namespace := index . 3 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $namespace | empty | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ index . 2 | quote }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $root.Release.Name | quote }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}

{{/* Not empty if the webhook is installed, which takes a cluster-wide right. */}}
{{- define "webhook" -}}
{{- if and (dig "webhook" "enabled" true .Values.AsMap) (not .Values.rolesOnly) }}true{{ end }}
{{- end }}
