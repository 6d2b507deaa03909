apiVersion: apps/v1
kind: Deployment
metadata: {{- include "metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # A Service named metrics or health in this namespace would otherwise set METRICS_PORT or HEALTH_PORT.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "selector" $ | nindent 14 }}
        {{- end }}
      {{- range $field := list "affinity" "tolerations" "nodeSelector" "priorityClassName" }}
      {{- with index $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.container.imagePullSecret }}
      imagePullSecrets: [{name: {{ quote . }}}]
      {{- end }}
      containers:
        - name: varnish-operator
          image: {{ include "image" . }}
          {{- with .Values.container.imagePullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args: [run]
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: CONTAINER_IMAGE, value: {{ include "image" . }}}
            - {name: VARNISH_IMAGE, value: {{ quote .Values.varnishImage }}}
            - {name: WATCH_NAMESPACES, value: {{ join "," .Values.watchNamespaces | quote }}}
            - {name: WATCH_NODES, value: {{ not .Values.rolesOnly | quote }}}
            - {name: CLUSTER_SELECTOR, value: {{ quote .Values.clusterSelector }}}
            - {name: LEASE_NAME, value: {{ include "lease" . }}}
            {{- if include "webhook" . }}
            - {name: WEBHOOKS_ENABLED, value: "true"}
            - {name: WEBHOOKS_NAME, value: {{ .Release.Name }}-webhook}
            {{- end }}
            - {name: LOGLEVEL, value: {{ quote .Values.logLevel }}}
            - {name: LOGFORMAT, value: {{ quote .Values.logFormat }}}
            {{- range $name, $value := .Values.env }}
            - {name: {{ quote $name }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.env.METRICS_PORT | default 8329 }}}
            - {name: health, containerPort: {{ .Values.env.HEALTH_PORT | default 8234 }}}
            {{- if include "webhook" . }}
            - {name: webhook, containerPort: {{ .Values.env.WEBHOOKS_PORT | default 7340 }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          resources: {{ toJson .Values.container.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "selector" . | nindent 6 }}
{{- end }}
