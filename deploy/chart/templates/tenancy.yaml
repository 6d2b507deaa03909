{{- /* With Roles in a single namespace, the operator has no rights that it could lend. */ -}}
{{- if and .Values.tenancyPolicy (not (and .Values.rolesOnly (eq (len .Values.watchNamespaces) 1))) }}
{{- $name := print .Release.Name "." .Release.Namespace }}
{{- /* Kubernetes allows two questions to its authorizer per expression, and 28 per policy. */}}
{{- $most := 10 }}
# Whoever names another namespace in a cluster must have the rights there that the operator will use for them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [caching.ibm.com], apiVersions: ["*"], resources: [varnishclusters], operations: [CREATE, UPDATE]}
    {{- with .Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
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
    - expression: size(variables.backends) <= {{ $most }} || variables.everywhere
      message: >-
        the backends name other namespaces more than {{ $most }} times, so you must be allowed to list pods and
        create Services in all namespaces
      reason: Forbidden
    {{- range until $most }}
    - expression: >-
        size(variables.backends) <= {{ . }} || variables.everywhere ||
        authorizer.group('').resource('pods').namespace(variables.backends[{{ . }}]).check('list').allowed() &&
        authorizer.group('').resource('services').namespace(variables.backends[{{ . }}]).check('create').allowed()
      messageExpression: >-
        'backends: you must be allowed to list pods and create Services in ' +
        (variables.backends[{{ . }}] == '' ? 'all namespaces' : variables.backends[{{ . }}])
      reason: Forbidden
    {{- end }}
    {{- range $field, $needs := dict "grafanaDashboard" (list "" "configmaps") "prometheusServiceMonitor" (list "monitoring.coreos.com" "servicemonitors") }}
    {{- $block := print "object.?spec.?monitoring.?" $field }}
    - expression: >-
        !{{ $block }}.?enabled.orValue(false) || {{ $block }}.?namespace.orValue('') in ['', request.namespace] ||
        variables.same && {{ $block }} == oldObject.?spec.?monitoring.?{{ $field }} ||
        authorizer.group('{{ first $needs }}').resource('{{ last $needs }}')
        .namespace({{ $block }}.?namespace.orValue('')).check('create').allowed()
      messageExpression: >-
        'spec.monitoring.{{ $field }}: you must be allowed to create {{ last $needs }} in ' +
        {{ $block }}.?namespace.orValue('')
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
