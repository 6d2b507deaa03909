# promtool test rules metrics/alerts.test.yaml. Each is quiet while all is well, and fires after the fault at 11m.
rule_files: [alerts.yaml]
tests:
  - input_series:
      - {series: 'varnish_operator_leader{namespace="a",job="j",pod="p"}', values: 1x10 0x20}
      - {series: 'varnish_operator_leader{namespace="a",job="j",pod="q"}', values: 0x30}
    alert_rule_test:
      - {alertname: VarnishOperatorHasNoLeader, eval_time: 9m}
      - alertname: VarnishOperatorHasNoLeader
        eval_time: 28m
        exp_alerts:
          - exp_labels: {namespace: a, job: j, severity: warning}
            exp_annotations: {summary: "No replica of the operator in a leads."}
  - input_series:
      - {series: 'varnish_operator_leader{namespace="a"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: VarnishOperatorIsDown, eval_time: 9m}
      - alertname: VarnishOperatorIsDown
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No replica of the operator can be scraped."}
  - input_series:
      - {series: 'varnish_operator_reconciles_total{namespace="a",reconciler="vcl",outcome="error"}', values: 0x10 1+1x20}
      - {series: 'varnish_operator_reconciles_total{namespace="a",reconciler="cluster",outcome="conflict"}', values: 0+9x30}
    alert_rule_test:
      - {alertname: VarnishOperatorReconcilesFail, eval_time: 9m}
      - alertname: VarnishOperatorReconcilesFail
        eval_time: 28m
        exp_alerts:
          - exp_labels: {namespace: a, reconciler: vcl, severity: warning}
            exp_annotations: {summary: "The vcl reconciler keeps failing."}
  - input_series:
      - {series: 'varnish_operator_unmet_conditions{namespace="a",condition="VCLReady",reason="RolledBack"}', values: _x10 1x20}
      - {series: 'varnish_operator_unmet_conditions{namespace="a",condition="VCLReady",reason="Paused"}', values: 1x30}
    alert_rule_test:
      - {alertname: VarnishVCLIsNotApplied, eval_time: 9m}
      - alertname: VarnishVCLIsNotApplied
        eval_time: 28m
        exp_alerts:
          - exp_labels: {namespace: a, reason: RolledBack, severity: warning}
            exp_annotations: {summary: "A cluster does not run the VCL of its ConfigMap: RolledBack."}
  - input_series:
      - {series: 'varnish_operator_unmet_conditions{namespace="a",condition="BackendsReady",reason="NoBackends"}', values: _x10 1x20}
    alert_rule_test:
      - {alertname: VarnishClusterHasNoBackends, eval_time: 9m}
      - alertname: VarnishClusterHasNoBackends
        eval_time: 28m
        exp_alerts:
          - exp_labels: {namespace: a, reason: NoBackends, severity: critical}
            exp_annotations: {summary: "A cluster has a group with no ready backend: NoBackends."}
  - input_series:
      - {series: 'varnish_up{namespace="a",pod="p"}', values: 1x10 0x20}
    alert_rule_test:
      - {alertname: VarnishIsDown, eval_time: 9m}
      - alertname: VarnishIsDown
        eval_time: 28m
        exp_alerts:
          - exp_labels: {namespace: a, pod: p, severity: critical}
            exp_annotations: {summary: "a/p does not serve."}
  - input_series:
      - {series: 'varnish_mgt_child_died{namespace="a",pod="p"}', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: VarnishChildDies, eval_time: 9m}
      - alertname: VarnishChildDies
        eval_time: 28m
        exp_alerts:
          - exp_labels: {namespace: a, pod: p, severity: warning}
            exp_annotations: {summary: "varnishd in a/p has crashed and lost its cache."}
  - input_series:
      - {series: 'varnish_main_fetch{namespace="a",pod="p",type="failed"}', values: 0+1x10 11+50x20}
      - {series: 'varnish_main_client_req{namespace="a",pod="p"}', values: 0+100x31}
    alert_rule_test:
      - {alertname: VarnishFetchesFail, eval_time: 9m}
      - alertname: VarnishFetchesFail
        eval_time: 28m
        exp_alerts:
          - exp_labels: {namespace: a, pod: p, severity: critical}
            exp_annotations: {summary: "More than 5% of the requests to a/p end in a failed fetch."}
  - input_series:
      - {series: 'varnish_main_threads_limited{namespace="a",pod="p"}', values: 0x10 1+5x20}
    alert_rule_test:
      - {alertname: VarnishLacksThreads, eval_time: 9m}
      - alertname: VarnishLacksThreads
        eval_time: 28m
        exp_alerts:
          - exp_labels: {namespace: a, pod: p, severity: warning}
            exp_annotations: {summary: "a/p has all the threads that it may have."}
  - input_series:
      - {series: 'varnish_invalidations_total{namespace="a",pod="p",result="partial"}', values: 0x10 1+1x20}
      - {series: 'varnish_invalidations_total{namespace="a",pod="q",result="done"}', values: 0+9x30}
    alert_rule_test:
      - {alertname: VarnishInvalidationsAreLate, eval_time: 9m}
      - alertname: VarnishInvalidationsAreLate
        eval_time: 28m
        exp_alerts:
          - exp_labels: {namespace: a, pod: p, severity: warning}
            exp_annotations: {summary: "Invalidations through a/p do not reach every pod at once."}
  - input_series:
      - {series: 'varnish_invalidation_flushes_total{namespace="a",pod="p"}', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: VarnishCacheWasFlushed, eval_time: 9m}
      - alertname: VarnishCacheWasFlushed
        eval_time: 28m
        exp_alerts:
          - exp_labels: {namespace: a, pod: p, severity: info}
            exp_annotations: {summary: "a/p has missed too many invalidations, and emptied its cache."}
