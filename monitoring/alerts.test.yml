# promtool test rules monitoring/alerts.test.yml
# In each case the series named "bad" must fire its alert, and no other series any.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{instance="bad"}', values: 1 0+0x60 }
      - { series: 'hotspool_info{instance="bad"}', values: 1 stale }
      - { series: 'up{instance="no-broker"}', values: 0+0x60 }
    promql_expr_test:
      - expr: &firing 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})'
        eval_time: 30m
        exp_samples: [{ labels: '{alertname="HotspoolDown", instance="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_ready{instance="bad"}', values: 0+0x60 }
      - { series: 'hotspool_ready{instance="good"}', values: 0+0x4 1+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="HotspoolNotReady", instance="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_controller_id{instance="bad"}', values: -1+0x60 }
      - { series: 'hotspool_controller_id{instance="good"}', values: 0+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="HotspoolNoController", instance="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_cluster_offline_partitions{job="bad"}', values: 1+0x60 }
      - { series: 'hotspool_cluster_offline_partitions{job="good"}', values: 0+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="HotspoolOfflinePartitions", job="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_under_minimum_partitions{job="bad"}', values: 1+0x60 }
      - { series: 'hotspool_under_minimum_partitions{job="good"}', values: 0+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="HotspoolUnderMinimumPartitions", job="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_under_replicated_partitions{job="bad"}', values: 3+0x60 }
      - { series: 'hotspool_under_replicated_partitions{job="good"}', values: 0+0x6 3+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="HotspoolUnderReplicatedPartitions", job="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_shard_stuck{instance="bad"}', values: 1+0x60 }
      - { series: 'hotspool_shard_stuck{instance="good"}', values: 0+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="HotspoolShardStuck", instance="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_shard_cpu_seconds_total{instance="bad"}', values: 0+59x60 }
      - { series: 'hotspool_shard_cpu_seconds_total{instance="good"}', values: 0+45x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{ labels: '{alertname="HotspoolShardSaturated", instance="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'process_open_fds{instance="bad"}', values: 90+0x60 }
      - { series: 'process_open_fds{instance="good"}', values: 50+0x60 }
      - { series: 'process_max_fds{instance="bad"}', values: 100+0x60 }
      - { series: 'process_max_fds{instance="good"}', values: 100+0x60 }
      - { series: 'hotspool_info{instance="bad"}', values: 1+0x60 }
      - { series: 'hotspool_info{instance="good"}', values: 1+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HotspoolFewFileDescriptors", instance="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_disk_size_bytes{instance="bad"}', values: 1000+0x60 }
      - { series: 'hotspool_disk_size_bytes{instance="good"}', values: 1000+0x60 }
      - { series: 'hotspool_disk_available_bytes{instance="bad"}', values: 390-2x60 }
      - { series: 'hotspool_disk_available_bytes{instance="good"}', values: 200+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples: [{ labels: '{alertname="HotspoolDiskFilling", instance="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_disk_size_bytes{instance="bad"}', values: 1000+0x60 }
      - { series: 'hotspool_disk_size_bytes{instance="good"}', values: 1000+0x60 }
      - { series: 'hotspool_disk_available_bytes{instance="bad"}', values: 50+0x60 }
      - { series: 'hotspool_disk_available_bytes{instance="good"}', values: 1000-5x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples: [{ labels: '{alertname="HotspoolDiskFilling", instance="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_disk_full{instance="bad"}', values: 1+0x60 }
      - { series: 'hotspool_disk_full{instance="good"}', values: 0+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="HotspoolDiskFull", instance="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_disk_failed{instance="bad"}', values: 1+0x60 }
      - { series: 'hotspool_disk_failed{instance="good"}', values: 0+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: [{ labels: '{alertname="HotspoolDiskFailed", instance="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_disk_pending_write_seconds{instance="bad"}', values: 11+0x60 }
      - { series: 'hotspool_disk_pending_write_seconds{instance="good"}', values: 1+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: [{ labels: '{alertname="HotspoolDiskHanging", instance="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_group_lag_records{group="bad", instance="first"}', values: 0+100x18 stale }
      - { series: 'hotspool_group_lag_records{group="bad", instance="next"}', values: _x19 1900+100x40 }
      - { series: 'hotspool_group_lag_seconds{group="bad"}', values: 0+30x60 }
      - { series: 'hotspool_group_lag_records{group="catching-up"}', values: 9000-100x60 }
      - { series: 'hotspool_group_lag_seconds{group="catching-up"}', values: 900+0x60 }
      - { series: 'hotspool_group_lag_records{group="fresh"}', values: 0+100x60 }
      - { series: 'hotspool_group_lag_seconds{group="fresh"}', values: 2+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples: [{ labels: '{alertname="HotspoolLagKeepsGrowing", group="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_group_lag_retention_ratio{group="bad"}', values: 0.85+0x60 }
      - { series: 'hotspool_group_lag_retention_ratio{group="good"}', values: 0.5+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HotspoolLagNearRetention", group="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_group_lost_records{group="bad"}', values: 7+0x60 }
      - { series: 'hotspool_group_lost_records{group="good"}', values: 0+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HotspoolRecordsDeletedUnread", group="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_open_transaction_age_seconds{instance="bad"}', values: 0+60x60 }
      - { series: 'hotspool_open_transaction_age_seconds{instance="good"}', values: 59+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HotspoolOldTransaction", instance="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_topic_held_back_seconds{topic="bad"}', values: 0+60x60 }
      - { series: 'hotspool_topic_held_back_seconds{topic="good"}', values: 800+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: [{ labels: '{alertname="HotspoolHangingTransaction", topic="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_offsets_of_unknown_lag{job="bad"}', values: 1+0x60 }
      - { series: 'hotspool_offsets_of_unknown_lag{job="good"}', values: 1+0x4 0+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="HotspoolLagUnknown", job="bad"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'hotspool_metrics_incomplete{instance="bad"}', values: 1+0x60 }
      - { series: 'hotspool_metrics_incomplete{instance="good"}', values: 1+0x4 0+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="HotspoolMetricsIncomplete", instance="bad"}', value: 1 }]
