# Written by `make generate`, from the chart.
---
# Source: varnish-operator/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "varnish-operator"
  namespace: "varnish-operator"
  labels:
    app.kubernetes.io/name: varnish-operator
    app.kubernetes.io/instance: "varnish-operator"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: varnish-operator
      app.kubernetes.io/instance: "varnish-operator"

---
# Source: varnish-operator/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "varnish-operator"
  namespace: "varnish-operator"
  labels:
    app.kubernetes.io/name: varnish-operator
    app.kubernetes.io/instance: "varnish-operator"
---
# Source: varnish-operator/templates/webhook.yaml
# The leader fills it, and the caBundle below.
apiVersion: v1
kind: Secret
metadata:
  name: varnish-operator-webhook
  namespace: "varnish-operator"
---
# Source: varnish-operator/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: varnish-operator.varnish-operator
rules:
  - apiGroups:
    - caching.ibm.com
    resources:
    - varnishclusters
    verbs:
    - get
    - list
    - watch
    - patch
  - apiGroups:
    - caching.ibm.com
    resources:
    - varnishclusters/status
    verbs:
    - patch
  - apiGroups:
    - caching.ibm.com
    resources:
    - varnishclusters/finalizers
    verbs:
    - update
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
  - apiGroups:
    - discovery.k8s.io
    resources:
    - endpointslices
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
  - apiGroups:
    - ""
    resources:
    - secrets
    - serviceaccounts
    verbs:
    - get
    - list
    - watch
    - create
    - patch
  - apiGroups:
    - apps
    resources:
    - statefulsets
    verbs:
    - get
    - list
    - watch
    - create
    - patch
  - apiGroups:
    - ""
    resources:
    - configmaps
    - services
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
  - apiGroups:
    - networking.k8s.io
    resources:
    - networkpolicies
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
  - apiGroups:
    - policy
    resources:
    - poddisruptionbudgets
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
  - apiGroups:
    - rbac.authorization.k8s.io
    resources:
    - roles
    - rolebindings
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
  - apiGroups:
    - monitoring.coreos.com
    resources:
    - servicemonitors
    verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
---
# Source: varnish-operator/templates/rbac.yaml
# What it may do outside any namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: varnish-operator.varnish-operator.cluster-wide
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [get, delete]}
---
# Source: varnish-operator/templates/webhook.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: varnish-operator-webhook.varnish-operator
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [varnish-operator-webhook.varnish-operator]
    verbs: [get, list, watch, patch]
---
# Source: varnish-operator/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "varnish-operator.varnish-operator"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "varnish-operator.varnish-operator"}
subjects:
  - {kind: ServiceAccount, name: "varnish-operator", namespace: "varnish-operator"}
---
# Source: varnish-operator/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "varnish-operator.varnish-operator.cluster-wide"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "varnish-operator.varnish-operator.cluster-wide"}
subjects:
  - {kind: ServiceAccount, name: "varnish-operator", namespace: "varnish-operator"}
---
# Source: varnish-operator/templates/webhook.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "varnish-operator-webhook.varnish-operator"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "varnish-operator-webhook.varnish-operator"}
subjects:
  - {kind: ServiceAccount, name: "varnish-operator", namespace: "varnish-operator"}

---
# Source: varnish-operator/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: varnish-operator.election
  namespace: "varnish-operator"
rules:
  # A create cannot be limited by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [varnish-operator-leader-election-lock]
    verbs: [get, list, watch, patch]
---
# Source: varnish-operator/templates/webhook.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: varnish-operator-webhook.varnish-operator
  namespace: "varnish-operator"
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [varnish-operator-webhook], verbs: [get, list, watch, patch]}
---
# Source: varnish-operator/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "varnish-operator.election"
  namespace: "varnish-operator"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "varnish-operator.election"}
subjects:
  - {kind: ServiceAccount, name: "varnish-operator", namespace: "varnish-operator"}

---
# Source: varnish-operator/templates/webhook.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "varnish-operator-webhook.varnish-operator"
  namespace: "varnish-operator"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "varnish-operator-webhook.varnish-operator"}
subjects:
  - {kind: ServiceAccount, name: "varnish-operator", namespace: "varnish-operator"}
---
# Source: varnish-operator/templates/monitoring.yaml
# Headless: each replica has its own metrics, so they are scraped one by one.
apiVersion: v1
kind: Service
metadata:
  name: "varnish-operator"
  namespace: "varnish-operator"
  labels:
    app.kubernetes.io/name: varnish-operator
    app.kubernetes.io/instance: "varnish-operator"
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: varnish-operator
    app.kubernetes.io/instance: "varnish-operator"
  ports:
    - {name: metrics, port: 8329, targetPort: metrics}

---
# Source: varnish-operator/templates/webhook.yaml
apiVersion: v1
kind: Service
metadata:
  name: varnish-operator-webhook
  namespace: "varnish-operator"
spec:
  selector:
    app.kubernetes.io/name: varnish-operator
    app.kubernetes.io/instance: "varnish-operator"
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# Source: varnish-operator/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "varnish-operator"
  namespace: "varnish-operator"
  labels:
    app.kubernetes.io/name: varnish-operator
    app.kubernetes.io/instance: "varnish-operator"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: varnish-operator
      app.kubernetes.io/instance: "varnish-operator"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: varnish-operator
        app.kubernetes.io/instance: "varnish-operator"
    spec:
      serviceAccountName: "varnish-operator"
      # A Service named metrics or health in this namespace would otherwise set METRICS_PORT or HEALTH_PORT.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: varnish-operator
              app.kubernetes.io/instance: "varnish-operator"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: varnish-operator
              app.kubernetes.io/instance: "varnish-operator"
      containers:
        - name: varnish-operator
          image: "varnish-operator:0.1.0"
          args: [run]
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: CONTAINER_IMAGE, value: "varnish-operator:0.1.0"}
            - {name: VARNISH_IMAGE, value: "varnish:9.0"}
            - {name: WATCH_NAMESPACES, value: ""}
            - {name: WATCH_NODES, value: "true"}
            - {name: CLUSTER_SELECTOR, value: ""}
            - {name: LEASE_NAME, value: varnish-operator-leader-election-lock}
            - {name: WEBHOOKS_ENABLED, value: "true"}
            - {name: WEBHOOKS_NAME, value: varnish-operator-webhook}
            - {name: LOGLEVEL, value: "info"}
            - {name: LOGFORMAT, value: "json"}
          ports:
            - {name: metrics, containerPort: 8329}
            - {name: health, containerPort: 8234}
            - {name: webhook, containerPort: 7340}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          resources: {"requests":{"cpu":"50m","memory":"64Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Source: varnish-operator/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: varnish-operator-webhook.varnish-operator
webhooks:
  - name: configmaps.caching.ibm.com
    # It only helps, and must never block an install.
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: varnish-operator-webhook, namespace: "varnish-operator"}
    rules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [configmaps], operations: [CREATE, UPDATE]}
    objectSelector:
      matchLabels: {caching.ibm.com/vcl: "true"}
      # A cluster's labels pass on to what it owns.
      matchExpressions: [{key: varnish-owner, operator: DoesNotExist}]
  - name: varnishclusters.caching.ibm.com
    # It only helps, and must never block an install.
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: varnish-operator-webhook, namespace: "varnish-operator"}
    rules:
      - {apiGroups: ["caching.ibm.com"], apiVersions: ["*"], resources: [varnishclusters], operations: [CREATE, UPDATE]}
---
# Source: varnish-operator/templates/tenancy.yaml
# Whoever names another namespace in a cluster must have the rights there that the operator will use for them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: varnish-operator.varnish-operator
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [caching.ibm.com], apiVersions: ["*"], resources: [varnishclusters], operations: [CREATE, UPDATE]}
  variables:
    # What was granted stays granted: only a change that reaches the other namespace is checked. Labels pass on.
    - name: same
      expression: oldObject != null && object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({})
    - name: granted
      expression: >-
        variables.same ? [oldObject.?spec.?backend.orValue({})] + oldObject.?spec.?backends.orValue([]) : []
    # Kubernetes 1.30 cannot flatten a list, so this goes through text, in which * stands for all namespaces.
    - name: backends
      expression: >-
        ([object.?spec.?backend.orValue({})] + object.?spec.?backends.orValue([]))
        .filter(group, !(group in variables.granted))
        .map(group, (group.?namespaces.orValue([]) + [group.?service.?namespace.orValue(request.namespace)])
        .map(name, name == '' ? '*' : string(name)).join(','))
        .join(',').split(',').filter(name, !(name in ['', request.namespace])).map(name, name == '*' ? '' : name)
    - name: everywhere
      expression: >-
        authorizer.group('').resource('pods').check('list').allowed() &&
        authorizer.group('').resource('services').check('create').allowed()
  validations:
    - expression: size(variables.backends) <= 10 || variables.everywhere
      message: >-
        the backends name other namespaces more than 10 times, so you must be allowed to list pods and
        create Services in all namespaces
      reason: Forbidden
    - expression: >-
        size(variables.backends) <= 0 || variables.everywhere ||
        authorizer.group('').resource('pods').namespace(variables.backends[0]).check('list').allowed() &&
        authorizer.group('').resource('services').namespace(variables.backends[0]).check('create').allowed()
      messageExpression: >-
        'backends: you must be allowed to list pods and create Services in ' +
        (variables.backends[0] == '' ? 'all namespaces' : variables.backends[0])
      reason: Forbidden
    - expression: >-
        size(variables.backends) <= 1 || variables.everywhere ||
        authorizer.group('').resource('pods').namespace(variables.backends[1]).check('list').allowed() &&
        authorizer.group('').resource('services').namespace(variables.backends[1]).check('create').allowed()
      messageExpression: >-
        'backends: you must be allowed to list pods and create Services in ' +
        (variables.backends[1] == '' ? 'all namespaces' : variables.backends[1])
      reason: Forbidden
    - expression: >-
        size(variables.backends) <= 2 || variables.everywhere ||
        authorizer.group('').resource('pods').namespace(variables.backends[2]).check('list').allowed() &&
        authorizer.group('').resource('services').namespace(variables.backends[2]).check('create').allowed()
      messageExpression: >-
        'backends: you must be allowed to list pods and create Services in ' +
        (variables.backends[2] == '' ? 'all namespaces' : variables.backends[2])
      reason: Forbidden
    - expression: >-
        size(variables.backends) <= 3 || variables.everywhere ||
        authorizer.group('').resource('pods').namespace(variables.backends[3]).check('list').allowed() &&
        authorizer.group('').resource('services').namespace(variables.backends[3]).check('create').allowed()
      messageExpression: >-
        'backends: you must be allowed to list pods and create Services in ' +
        (variables.backends[3] == '' ? 'all namespaces' : variables.backends[3])
      reason: Forbidden
    - expression: >-
        size(variables.backends) <= 4 || variables.everywhere ||
        authorizer.group('').resource('pods').namespace(variables.backends[4]).check('list').allowed() &&
        authorizer.group('').resource('services').namespace(variables.backends[4]).check('create').allowed()
      messageExpression: >-
        'backends: you must be allowed to list pods and create Services in ' +
        (variables.backends[4] == '' ? 'all namespaces' : variables.backends[4])
      reason: Forbidden
    - expression: >-
        size(variables.backends) <= 5 || variables.everywhere ||
        authorizer.group('').resource('pods').namespace(variables.backends[5]).check('list').allowed() &&
        authorizer.group('').resource('services').namespace(variables.backends[5]).check('create').allowed()
      messageExpression: >-
        'backends: you must be allowed to list pods and create Services in ' +
        (variables.backends[5] == '' ? 'all namespaces' : variables.backends[5])
      reason: Forbidden
    - expression: >-
        size(variables.backends) <= 6 || variables.everywhere ||
        authorizer.group('').resource('pods').namespace(variables.backends[6]).check('list').allowed() &&
        authorizer.group('').resource('services').namespace(variables.backends[6]).check('create').allowed()
      messageExpression: >-
        'backends: you must be allowed to list pods and create Services in ' +
        (variables.backends[6] == '' ? 'all namespaces' : variables.backends[6])
      reason: Forbidden
    - expression: >-
        size(variables.backends) <= 7 || variables.everywhere ||
        authorizer.group('').resource('pods').namespace(variables.backends[7]).check('list').allowed() &&
        authorizer.group('').resource('services').namespace(variables.backends[7]).check('create').allowed()
      messageExpression: >-
        'backends: you must be allowed to list pods and create Services in ' +
        (variables.backends[7] == '' ? 'all namespaces' : variables.backends[7])
      reason: Forbidden
    - expression: >-
        size(variables.backends) <= 8 || variables.everywhere ||
        authorizer.group('').resource('pods').namespace(variables.backends[8]).check('list').allowed() &&
        authorizer.group('').resource('services').namespace(variables.backends[8]).check('create').allowed()
      messageExpression: >-
        'backends: you must be allowed to list pods and create Services in ' +
        (variables.backends[8] == '' ? 'all namespaces' : variables.backends[8])
      reason: Forbidden
    - expression: >-
        size(variables.backends) <= 9 || variables.everywhere ||
        authorizer.group('').resource('pods').namespace(variables.backends[9]).check('list').allowed() &&
        authorizer.group('').resource('services').namespace(variables.backends[9]).check('create').allowed()
      messageExpression: >-
        'backends: you must be allowed to list pods and create Services in ' +
        (variables.backends[9] == '' ? 'all namespaces' : variables.backends[9])
      reason: Forbidden
    - expression: >-
        !object.?spec.?monitoring.?grafanaDashboard.?enabled.orValue(false) || object.?spec.?monitoring.?grafanaDashboard.?namespace.orValue('') in ['', request.namespace] ||
        variables.same && object.?spec.?monitoring.?grafanaDashboard == oldObject.?spec.?monitoring.?grafanaDashboard ||
        authorizer.group('').resource('configmaps')
        .namespace(object.?spec.?monitoring.?grafanaDashboard.?namespace.orValue('')).check('create').allowed()
      messageExpression: >-
        'spec.monitoring.grafanaDashboard: you must be allowed to create configmaps in ' +
        object.?spec.?monitoring.?grafanaDashboard.?namespace.orValue('')
      reason: Forbidden
    - expression: >-
        !object.?spec.?monitoring.?prometheusServiceMonitor.?enabled.orValue(false) || object.?spec.?monitoring.?prometheusServiceMonitor.?namespace.orValue('') in ['', request.namespace] ||
        variables.same && object.?spec.?monitoring.?prometheusServiceMonitor == oldObject.?spec.?monitoring.?prometheusServiceMonitor ||
        authorizer.group('monitoring.coreos.com').resource('servicemonitors')
        .namespace(object.?spec.?monitoring.?prometheusServiceMonitor.?namespace.orValue('')).check('create').allowed()
      messageExpression: >-
        'spec.monitoring.prometheusServiceMonitor: you must be allowed to create servicemonitors in ' +
        object.?spec.?monitoring.?prometheusServiceMonitor.?namespace.orValue('')
      reason: Forbidden
---
# Source: varnish-operator/templates/tenancy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: varnish-operator.varnish-operator
spec:
  policyName: varnish-operator.varnish-operator
  validationActions: [Deny]
