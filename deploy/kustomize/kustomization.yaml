# The chart with its defaults, in the namespace varnish-operator. Name your image in an overlay:
#
#   resources: [PATH/deploy/kustomize]
#   images: [{name: varnish-operator, newName: REGISTRY/varnish-operator}]
resources: [../chart, namespace.yaml, operator.yaml]
configurations: [image-fields.yaml]
