# For a Prometheus inside the cluster that may list and watch pods. With the Prometheus Operator, turn on the
# ServiceMonitors of the chart and of each VarnishCluster instead.
scrape_configs:
  # Every replica, leader or standby, ready or not.
  - job_name: varnish-operator
    kubernetes_sd_configs:
      - role: pod
        selectors: [{role: pod, label: app.kubernetes.io/name=varnish-operator}]
    relabel_configs: &by_pod
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics|ctrl-metrics, action: keep}
      - {source_labels: [__meta_kubernetes_pod_phase], regex: Running, action: keep}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}

  # Every cache pod: Varnish's counters, and the agent's own metrics.
  - job_name: varnish
    kubernetes_sd_configs:
      - role: pod
        selectors: [{role: pod, label: varnish-component=varnish}]
    relabel_configs: *by_pod
