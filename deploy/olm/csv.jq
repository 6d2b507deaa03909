# The chart's objects as a ClusterServiceVersion.
def grant(kind): [{serviceAccountName: "varnish-operator", rules: [.[] | select(.kind == kind) | .rules[]]}];

"Runs Varnish Cache on Kubernetes" as $summary
| {
  apiVersion: "operators.coreos.com/v1alpha1",
  kind: "ClusterServiceVersion",
  metadata: {
    name: "varnish-operator.v\($version)",
    annotations: {
      "alm-examples": ($example | tojson),
      capabilities: "Deep Insights",
      categories: "Networking",
      containerImage: $image,
      description: $summary,
    },
  },
  spec: {
    displayName: "Varnish Operator",
    description: "\($summary): backends change with no compile, VCL rolls out under a guard, and purges reach every pod.",
    version: $version,
    minKubeVersion: "1.30.0",
    maturity: "alpha",
    keywords: ["varnish", "cache", "http"],
    provider: {name: "varnish-operator"},
    icon: [{
      mediatype: "image/svg+xml",
      base64data: ("<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 8 8'><path d='M0 1h2l2 4 2-4h2L4 8z' fill='#1a5fb4'/></svg>" | @base64),
    }],
    installModes: [
      {type: "AllNamespaces", supported: true},
      {type: ("OwnNamespace", "SingleNamespace", "MultiNamespace"), supported: false}
    ],
    customresourcedefinitions: {
      owned: [{
        name: "varnishclusters.caching.ibm.com",
        version: "v1alpha1",
        kind: "VarnishCluster",
        displayName: "Varnish cluster",
        description: "Varnish Cache in front of a set of pods",
      }],
    },
    install: {
      strategy: "deployment",
      spec: {
        permissions: grant("Role"),
        clusterPermissions: grant("ClusterRole"),
        deployments: [.[] | select(.kind == "Deployment") | {name: .metadata.name, label: .metadata.labels, spec}],
      },
    },
  },
}
