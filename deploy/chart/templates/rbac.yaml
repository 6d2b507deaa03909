{{- $name := print .Release.Name "." .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "metadata" . | nindent 2 }}
---
# What the operator may do in the namespaces that it works in.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  # patch: to take the Go operator's finalizers off.
  - {apiGroups: [caching.ibm.com], resources: [varnishclusters], verbs: [get, list, watch, patch]}
  - {apiGroups: [caching.ibm.com], resources: [varnishclusters/status], verbs: [patch]}
  # For owner references, where the API server checks those.
  - {apiGroups: [caching.ibm.com], resources: [varnishclusters/finalizers], verbs: [update]}
  # Backends are read; cache pods are also annotated, labelled, and replaced by DelayedRollingUpdate.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # What a cluster owns. Kubernetes deletes these three kinds together with their cluster.
  - {apiGroups: [""], resources: [secrets, serviceaccounts], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [""], resources: [configmaps, services], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [monitoring.coreos.com], resources: [servicemonitors], verbs: [get, list, watch, create, patch, delete]}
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
  # Their labels are in templates and decide zone weights.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  # To refuse a CRD that would prune its fields.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [varnishclusters.caching.ibm.com]
    verbs: [get]
  {{- if .Values.takeover }}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [get, delete]}
  {{- end }}
---
{{ include "binding" (list . "ClusterRole" (print $name ".cluster-wide") "") }}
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
