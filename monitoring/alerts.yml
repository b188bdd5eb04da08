# Prometheus alert rules for Hotspool. They take each cluster to be a scrape job of its own.
groups:
  - name: hotspool-cluster
    rules:
      - alert: HotspoolDown
        expr: up == 0 and on (job, instance) last_over_time(hotspool_info[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
      - alert: HotspoolNotReady
        expr: hotspool_ready == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not serve. Its /ready says why."
      - alert: HotspoolNoController
        expr: hotspool_controller_id < 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No controller answers {{ $labels.instance }}. Is a majority of the voters up?"
      - alert: HotspoolOfflinePartitions
        expr: max by (job) (hotspool_cluster_offline_partitions) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} partitions have no leader."
      - alert: HotspoolUnderMinimumPartitions
        expr: sum by (job) (hotspool_under_minimum_partitions) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} partitions are below min.insync.replicas, and refuse acks=all."
      - alert: HotspoolUnderReplicatedPartitions
        expr: sum by (job) (hotspool_under_replicated_partitions) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} partitions have a replica that is down or behind."

  - name: hotspool-machine
    rules:
      - alert: HotspoolShardStuck
        expr: hotspool_shard_stuck == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} makes no progress."
      - alert: HotspoolShardSaturated
        expr: rate(hotspool_shard_cpu_seconds_total[5m]) > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} uses all of its core."
      - alert: HotspoolFewFileDescriptors
        expr: process_open_fds / process_max_fds > 0.8 and on (job, instance) hotspool_info
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is close to its limit of open files."
      - alert: HotspoolDiskFilling
        expr: |
          hotspool_disk_available_bytes / hotspool_disk_size_bytes < 0.1
          or (
            hotspool_disk_available_bytes / hotspool_disk_size_bytes < 0.4
            and predict_linear(hotspool_disk_available_bytes[1h], 6 * 3600) < 0
          )
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.directory }} on {{ $labels.instance }} has {{ $value | humanizePercentage }}
            left, which is little or will be gone in six hours. Lower a retention, or add a broker.
      - alert: HotspoolDiskFull
        expr: hotspool_disk_full == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} refuses producers."
      - alert: HotspoolDiskFailed
        expr: hotspool_disk_failed == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} is offline."
      - alert: HotspoolDiskHanging
        expr: hotspool_disk_pending_write_seconds > 10
        labels: { severity: critical }
        annotations:
          summary: "A write to {{ $labels.directory }} on {{ $labels.instance }} does not return."

  # A group's series move with its coordinator, so these rules leave out the instance.
  - name: hotspool-clients
    rules:
      - alert: HotspoolLagKeepsGrowing
        expr: |
          max by (job, group, topic) (deriv(hotspool_group_lag_records[10m])) > 0
          and max by (job, group, topic) (hotspool_group_lag_seconds) > 60
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.group }} reads {{ $labels.topic }} more slowly than it is written."
      - alert: HotspoolLagNearRetention
        expr: max by (job, group, topic) (hotspool_group_lag_retention_ratio) > 0.8
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: >-
            What {{ $labels.group }} has yet to read of {{ $labels.topic }} has used
            {{ $value | humanizePercentage }} of its retention. Raise that until the group catches up.
      - alert: HotspoolRecordsDeletedUnread
        expr: max by (job, group, topic) (hotspool_group_lost_records) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} records of {{ $labels.topic }} went before {{ $labels.group }} read them."
      - alert: HotspoolLagUnknown
        expr: sum by (job) (hotspool_offsets_of_unknown_lag) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            The lag of {{ $value }} committed offsets is unknown, so no alert covers it. Their
            partitions' leaders do not answer the coordinator.
      - alert: HotspoolMetricsIncomplete
        expr: hotspool_metrics_incomplete == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} leaves topics or groups out, so no alert covers them."
      - alert: HotspoolOldTransaction
        expr: hotspool_open_transaction_age_seconds > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: >-
            A transaction at {{ $labels.instance }} has been open for {{ $value | humanizeDuration }}.
            `kafka-transactions list` names it.
      # Longer than transaction.max.timeout.ms lets any coordinator leave one open.
      - alert: HotspoolHangingTransaction
        expr: max by (job, topic) (hotspool_topic_held_back_seconds) > 1200
        labels: { severity: critical }
        annotations:
          summary: >-
            read_committed consumers of {{ $labels.topic }} are held back. Look for the cause with
            `kafka-transactions find-hanging`.
