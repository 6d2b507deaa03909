# One replica leads; the others are warm standbys.
replicas: 2

container:
  # The whole name of the image. If empty, it is made of the four values below.
  image: ""
  registry: ""
  repository: varnish-operator
  # The chart's appVersion if empty.
  tag: ""
  # Replaces the tag.
  digest: ""
  imagePullPolicy: ""
  imagePullSecret: ""
  resources:
    requests: {cpu: 50m, memory: 64Mi}

# The Varnish image of new clusters that name none. A cluster keeps the one that it started with.
varnishImage: varnish:9.0

# The namespaces that the operator works in, and has rights in. All if empty.
watchNamespaces: []

# Gives it Roles in those namespaces, and no cluster-wide right. It then knows no node labels or zones, and leaves
# the Go operator's ClusterRoles to you.
rolesOnly: false

# Installs a ValidatingAdmissionPolicy: to name another namespace in a cluster, you need rights of your own there.
tenancyPolicy: true

# Checks clusters, and ConfigMaps with the label caching.ibm.com/vcl=true, when they are applied. It fails open.
webhook:
  enabled: true

# A label selector, such as shard=a: it works only on the clusters that match. All if empty.
clusterSelector: ""

# Lets the operator delete the ClusterRoles and bindings that the Go operator made for its pods. Turn it off if
# you never ran that operator, or once its pods are gone.
takeover: true

# debug, info, warn or error; json or console.
logLevel: info
logFormat: json

# More settings, as in `varnish-operator run --help`. For example: {CLUSTER_WORKERS: 32}
env: {}

podAnnotations: {}
priorityClassName: ""
affinity: {}
tolerations: []
nodeSelector: {}

monitoring:
  prometheusServiceMonitor:
    enabled: false
    # The release's namespace if empty.
    namespace: ""
    labels:
      operator: varnish-operator
    scrapeInterval: 30s
  prometheusRule:
    enabled: false
    namespace: ""
    labels:
      operator: varnish-operator
  grafanaDashboard:
    enabled: false
    namespace: ""
    labels:
      grafana_dashboard: "1"
    # The viewer chooses if empty.
    datasourceName: ""
