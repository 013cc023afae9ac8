groups:
  - name: windlass
    rules:
      - alert: WindlassDown
        expr: absent(up{job="windlass"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Windlass replica answers, so nothing is reconciled.
      - alert: WindlassNotReady
        expr: windlass_ready{job="windlass"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The replica {{ $labels.instance }} could not take over from the others. Its /readyz says why.
      - alert: WindlassUnauthorized
        expr: windlass_unauthorized{job="windlass"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The API server refuses the credentials of {{ $labels.instance }}. Renew its token or certificate.
      - alert: WindlassPluginDown
        expr: max by (plugin) (windlass_plugin_up{job="windlass"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica runs the plugin {{ $labels.plugin }}. See `kubectl get plugins -o wide`.
      - alert: WindlassPluginError
        expr: max by (plugin) (windlass_plugin_error{job="windlass"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The plugin {{ $labels.plugin }} lacks a permission or its CRD, or its newest version or document is not in force. See /plugins.
      - alert: WindlassPassesFailing
        expr: >-
          sum by (plugin, controller) (rate(controller_runtime_reconcile_errors_total{job="windlass"}[10m]))
          / sum by (plugin, controller) (rate(controller_runtime_reconcile_total{job="windlass"}[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the passes of {{ $labels.plugin }}/{{ $labels.controller }} fail. See its parents' Events.
      - alert: WindlassQueueSlow
        expr: >-
          histogram_quantile(0.9, sum by (plugin, controller, le)
          (rate(workqueue_queue_duration_seconds_bucket{job="windlass"}[10m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Parents of {{ $labels.plugin }}/{{ $labels.controller }} wait over 30 s for a pass.
      - alert: WindlassParentsFailing
        expr: sum by (plugin, controller, reason) (windlass_failing_parents{job="windlass"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Parents of {{ $labels.plugin }}/{{ $labels.controller }} fail with {{ $labels.reason }}. See their Events.
      - alert: WindlassParentsStalled
        expr: sum by (plugin, controller) (windlass_parents{state="stalled", job="windlass"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} parents of {{ $labels.plugin }}/{{ $labels.controller }} need a person. Run `windlass status {{ $labels.plugin }}`."
      - alert: WindlassWatchesFailing
        expr: max(windlass_failing_watches{job="windlass"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Windlass cannot watch some kinds, so it does not see their changes. See its log.
