# docs/runbook.md has an entry for each, and alerts.test.yaml a test.
groups:
  - name: varnish-operator
    rules:
      - alert: VarnishOperatorHasNoLeader
        expr: sum by (namespace, job) (varnish_operator_leader) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "No replica of the operator in {{ $labels.namespace }} leads."
      - alert: VarnishOperatorIsDown
        expr: absent(varnish_operator_leader)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No replica of the operator can be scraped."
      - alert: VarnishOperatorReconcilesFail
        expr: sum by (namespace, reconciler) (rate(varnish_operator_reconciles_total{outcome=~"error|timeout|panic"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.reconciler }} reconciler keeps failing."
      - alert: VarnishVCLIsNotApplied
        expr: max by (namespace, reason) (varnish_operator_unmet_conditions{condition="VCLReady", reason!~"NoPods|Loading|RollingOut|Paused|Undone|Aborted"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A cluster does not run the VCL of its ConfigMap: {{ $labels.reason }}."
      - alert: VarnishClusterHasNoBackends
        expr: max by (namespace, reason) (varnish_operator_unmet_conditions{condition="BackendsReady"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A cluster has a group with no ready backend: {{ $labels.reason }}."
      - alert: VarnishIsDown
        expr: varnish_up == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} does not serve."
      - alert: VarnishChildDies
        expr: increase(varnish_mgt_child_died[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "varnishd in {{ $labels.namespace }}/{{ $labels.pod }} has crashed and lost its cache."
      - alert: VarnishFetchesFail
        expr: sum by (namespace, pod) (rate(varnish_main_fetch{type="failed"}[5m])) / sum by (namespace, pod) (rate(varnish_main_client_req[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "More than 5% of the requests to {{ $labels.namespace }}/{{ $labels.pod }} end in a failed fetch."
      - alert: VarnishLacksThreads
        expr: rate(varnish_main_threads_limited[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has all the threads that it may have."
      - alert: VarnishInvalidationsAreLate
        expr: sum by (namespace, pod) (rate(varnish_invalidations_total{result=~"partial|busy|failed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Invalidations through {{ $labels.namespace }}/{{ $labels.pod }} do not reach every pod at once."
      - alert: VarnishCacheWasFlushed
        expr: increase(varnish_invalidation_flushes_total[30m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has missed too many invalidations, and emptied its cache."
