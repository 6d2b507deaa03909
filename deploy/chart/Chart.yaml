apiVersion: v2
name: varnish-operator
description: Runs Varnish Cache on Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
