# Prometheus rules for the metrics in docs/runbook.md. The thresholds are starting points.
groups:
  - name: remit
    rules:
      - alert: RemitPartitionsUnserved
        expr: >-
          count by (job) (max by (job, partition) (remit_partition_serving{job="remit"}) == 1)
          < max by (job) (remit_partitions{job="remit"})
          or absent(remit_partition_serving{job="remit"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No decider serves some partitions, so their sessions wait.
          description: "Run: remit doctor"
      - alert: RemitPartitionStopped
        expr: remit_partition_stopped{job="remit"} == 1
        labels: { severity: critical }
        annotations:
          summary: Partition {{ $labels.partition }} has stopped, since its ledger is broken.
          description: "Keep that decider's disk, and run: remit verify"
      - alert: RemitNoWorker
        expr: absent(remit_ready{job="remit", role="outbox"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker is ready, so no tool is called.
          description: Read the log of the outbox role.
      - alert: RemitNoProjector
        expr: absent(remit_ready{job="remit", role="projector"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No projector is ready, so the inbox and its alerts may be out of date.
          description: "Run: remit views"
      - alert: RemitNotReady
        expr: remit_ready{job="remit"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The work of the {{ $labels.role }} at {{ $labels.instance }} is not moving.
          description: Its /ready says why.
      - alert: RemitProcessDown
        expr: up{job="remit"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: Read its log, and check that the network policy admits Prometheus.
      - alert: RemitBlobStoreAway
        expr: min by (job) (remit_blob_store_up{job="remit"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A role cannot see the blob store, so calls that need it wait.
          description: Bring it back, and leave the workers running.
      - alert: RemitDiskLow
        expr: remit_disk_free_bytes{job="remit"} < 256 * 1024 * 1024
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The decider at {{ $labels.instance }} has {{ $value | humanize1024 }}B free.
          description: Enlarge its disk. When that is full, its partitions are not served.
      - alert: RemitDeciderKeepsStartingOver
        expr: increase(remit_takeovers_retried_total{job="remit"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The decider at {{ $labels.instance }} keeps reopening partitions after errors.
          description: Its log names the error.
      - alert: RemitCommandsPileUp
        expr: remit_command_lag{job="remit"} > 1000 and delta(remit_command_lag{job="remit"}[5m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Commands come to partition {{ $labels.partition }} faster than they are decided.
          description: Add deciders, up to one for each partition.
      - alert: RemitDecisionsSlow
        expr: >-
          histogram_quantile(0.99,
          sum by (job, le) (rate(remit_decision_seconds_bucket{job="remit"}[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One batch of commands in a hundred waits over a second.
          description: If commits are slow too, look at Kafka. If not, add deciders.
      - alert: RemitOutcomesUnknown
        expr: >-
          sum by (job, tool) (rate(remit_attempt_seconds_count{job="remit", outcome="unknown"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Calls of {{ $labels.tool }} keep ending with an unknown outcome.
          description: Check its receiver, and its timeout.
      - alert: RemitViewNotLive
        expr: max by (job, view) (remit_view_live{job="remit"}) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The view {{ $labels.view }} is stopped, unfed or being built.
          description: "Run: remit views"
      - alert: RemitViewFallsBehind
        expr: max by (job, view) (remit_view_lag{job="remit"}) > 10000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The view {{ $labels.view }} is {{ $value }} offsets behind.
          description: Add projectors, or check Redis.
      - alert: RemitOperationNeedsAHuman
        expr: >-
          max by (job, kind)
          (remit_inbox_items{job="remit", kind=~"escalated|duplicate|overdue|bounced"}) > 0
        labels: { severity: critical }
        annotations:
          summary: "Operations that are {{ $labels.kind }}: {{ $value }}."
          description: "Run: remit inbox"
      - alert: RemitWriteInDoubt
        expr: max by (job) (remit_inbox_oldest_seconds{job="remit", kind="ambiguous"}) > 600
        labels: { severity: critical }
        annotations:
          summary: A write has been of unknown fate for {{ $value | humanizeDuration }}.
          description: "Check the receiver, then: remit resolve"
