# Lends the CRD to ../kustomize, which cannot read a file outside its folder.
resources: [crds/varnishcluster.yaml]
