{{- $name := print .Release.Name "." .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "metadata" . | nindent 2 }}
{{- if .Values.rolesOnly }}
{{- range .Values.watchNamespaces | default nil | required "rolesOnly needs watchNamespaces" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
rules: {{- $.Files.Get "rules.yaml" | fromYamlArray | toYaml | nindent 2 }}
---
{{ include "binding" (list $ "Role" $name .) }}
{{- end }}
{{- else }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules: {{- $.Files.Get "rules.yaml" | fromYamlArray | toYaml | nindent 2 }}
{{- range .Values.watchNamespaces | default (list "") }}
---
{{ include "binding" (list $ "ClusterRole" $name .) }}
{{- end }}
---
# What it may do outside any namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}.cluster-wide
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- if .Values.takeover }}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [get, delete]}
  {{- end }}
---
{{ include "binding" (list . "ClusterRole" (print $name ".cluster-wide") "") }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}.election
  namespace: {{ .Release.Namespace | quote }}
rules:
  # A create cannot be limited by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "lease" . }}]
    verbs: [get, list, watch, patch]
---
{{ include "binding" (list . "Role" (print .Release.Name ".election") .Release.Namespace) }}
