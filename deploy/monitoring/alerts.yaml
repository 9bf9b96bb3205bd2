# Example alerts for Prometheus, whose job for farlet is taken to be named farlet.
groups:
  - name: farlet
    rules:
      - alert: FarletDown
        expr: up{job="farlet"} == 0 or absent(up{job="farlet"})
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "farlet does not answer. Its pods run on, but nothing starts, stops or reports." }
      - alert: FarletApiUnreachable
        expr: farlet_api_reachable == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot reach the API server." }
      - alert: FarletBackendDown
        expr: farlet_backend_up == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "The backend of {{ $labels.entry }} fails its check. Run farlet doctor." }
      - alert: FarletNodesNotReady
        expr: sum by (entry) (farlet_nodes{state="not_ready"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $value }} nodes of {{ $labels.entry }} are not Ready. Run farlet status." }
      - alert: FarletNoLeader
        expr: max by (role) (farlet_leader) == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "No replica leads {{ $labels.role }}." }
      - alert: FarletApiRefuses
        expr: sum by (server, code) (rate(farlet_api_requests_total{code=~"401|403|5.."}[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.server }} keeps answering farlet with {{ $labels.code }}." }
      - alert: FarletQueueBacklog
        expr: min_over_time(farlet_queue_depth[10m]) > 100
        labels: { severity: warning }
        annotations: { summary: "The queue {{ $labels.queue }} has not caught up in ten minutes." }
      - alert: FarletPodsHeldUp
        expr: sum by (entry) (farlet_pods_held_up{kind!="not-served"}) > 0
        for: 30m
        labels: { severity: info }
        annotations: { summary: "{{ $value }} pods of {{ $labels.entry }} cannot start. Run farlet status." }
