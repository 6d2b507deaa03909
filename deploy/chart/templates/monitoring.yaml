# Headless: each replica has its own metrics, so they are scraped one by one.
apiVersion: v1
kind: Service
metadata: {{- include "metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8329, targetPort: metrics}
{{- with .Values.monitoring.prometheusServiceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels: {{ toJson .labels }}
spec:
  namespaceSelector:
    matchNames: [{{ quote $.Release.Namespace }}]
  selector:
    matchLabels: {{- include "selector" $ | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ quote .scrapeInterval }}}
{{- end }}
{{- end }}
{{- with .Values.monitoring.grafanaDashboard }}
{{- if .enabled }}
{{- $dashboard := $.Files.Get "dashboard.json" | fromJson }}
{{- with .datasourceName }}
{{- $_ := set (first $dashboard.templating.list) "current" (dict "text" . "value" .) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-dashboard
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels: {{ toJson .labels }}
data:
  varnish-operator.json: {{ toJson $dashboard | quote }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels: {{ toJson .labels }}
spec: {{ $.Files.Get "alerts.yaml" | fromYaml | toJson }}
{{- end }}
{{- end }}
