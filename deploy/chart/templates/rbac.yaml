{{- $name := print .Release.Name "." .Release.Namespace -}}
{{- /* What the operator may do in the namespaces that it works in. docs/security.md has the reasons. */ -}}
{{- define "rules" }}
rules:
  - {apiGroups: [caching.ibm.com], resources: [varnishclusters], verbs: [get, list, watch, patch]}
  - {apiGroups: [caching.ibm.com], resources: [varnishclusters/status], verbs: [patch]}
  - {apiGroups: [caching.ibm.com], resources: [varnishclusters/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [secrets, serviceaccounts], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [""], resources: [configmaps, services], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [monitoring.coreos.com], resources: [servicemonitors], verbs: [get, list, watch, create, patch, delete]}
{{- end -}}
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
{{- include "rules" . }}
---
{{ include "binding" (list $ "Role" $name .) }}
{{- end }}
{{- else }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
{{- include "rules" . }}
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
