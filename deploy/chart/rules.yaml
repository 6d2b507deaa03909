# What the operator may do in the namespaces that it works in. docs/security.md has the reasons. The kustomize base,
# the OLM bundle and `preflight` have them from here.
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
