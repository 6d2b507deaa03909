{{- if include "webhook" . }}
{{- $name := print .Release.Name "-webhook" }}
{{- $configuration := print $name "." .Release.Namespace }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector: {{- include "selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# The leader fills it, and the caBundle below.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $configuration }}
webhooks:
  {{- range $resource, $group := dict "configmaps" "" "varnishclusters" "caching.ibm.com" }}
  - name: {{ $resource }}.caching.ibm.com
    # It only helps, and must never block an install.
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
    rules:
      - {apiGroups: [{{ quote $group }}], apiVersions: ["*"], resources: [{{ $resource }}], operations: [CREATE, UPDATE]}
    {{- if not $group }}
    objectSelector:
      matchLabels: {caching.ibm.com/vcl: "true"}
      # A cluster's labels pass on to what it owns.
      matchExpressions: [{key: varnish-owner, operator: DoesNotExist}]
    {{- end }}
    {{- with $.Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $configuration }}
  namespace: {{ .Release.Namespace | quote }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}], verbs: [get, list, watch, patch]}
---
{{ include "binding" (list . "Role" $configuration .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $configuration }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $configuration }}]
    verbs: [get, list, watch, patch]
---
{{ include "binding" (list . "ClusterRole" $configuration "") }}
{{- end }}
