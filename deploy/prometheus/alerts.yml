# Example alerts for Partita. Scrape every node under the job "partita", and name this file in rule_files.
# The thresholds for lag, latency and space are starting points. docs/reference/metrics.md has the metrics,
# and docs/guide/operations.md the remedies.
groups:
  - name: partita
    rules:
      - alert: PartitaNodeDown
        expr: up{job="partita"} == 0 or partita_serving == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or is still waiting for its cluster"

      - alert: PartitaQuorumLost
        expr: partita_quorum_has_lease == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach a majority of the voters, and turns clients away"

      - alert: PartitaControllerUnsteady
        expr: max by (job) (changes(partita_quorum_term[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "The controller keeps changing; check the network and the voters' disks"

      - alert: PartitaPartitionsOffline
        expr: max by (job) (partita_cluster_offline_partitions and partita_quorum_has_lease == 1) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader; partita cluster status names them"

      - alert: PartitaDataMayBeLost
        expr: time() - max by (job, cause) (partita_cluster_last_data_loss_timestamp_seconds) < 24 * 3600
        labels: {severity: critical}
        annotations:
          summary: "Acknowledged records may have been lost {{ $value | humanizeDuration }} ago ({{ $labels.cause }}); the nodes' logs say where"

      - alert: PartitaBelowMinimumISR
        expr: sum by (job) (partita_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions refuse acks=all for lack of replicas in sync"

      - alert: PartitaUnderReplicated
        expr: sum by (job) (partita_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync"

      - alert: PartitaReplicasDamaged
        expr: partita_damaged_replicas > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} damaged replicas that it cannot heal; see `partita cluster status`"

      - alert: PartitaDiskFull
        expr: partita_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes because its disk is full"

      - alert: PartitaDiskFailing
        expr: increase(partita_disk_write_errors_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Writes to the disk of {{ $labels.instance }} have failed; its log names the file and the cause"

      - alert: PartitaDiskFilling
        expr: >-
          partita_disk_free_bytes < 0.1 * partita_disk_size_bytes
          or partita_disk_free_bytes < 0.4 * partita_disk_size_bytes and predict_linear(partita_disk_free_bytes[1h], 6 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is nine tenths full, or will be full within six hours"

      - alert: PartitaDiskSlow
        expr: >-
          histogram_quantile(0.99, rate(partita_sync_duration_seconds_bucket[5m])) > 0.25
          or partita_disk_stall_seconds > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Writes to the disk of {{ $labels.instance }} take {{ $value | humanizeDuration }}"

      # docs/guide/tiering.md#when-something-fails has the remedies for these four.
      # A new cluster is behind by +Inf until its first upload.
      - alert: PartitaBucketBehind
        expr: >-
          min by (job) (partita_remote_behind_seconds > 3 * partita_remote_upload_interval_seconds + 30
          and partita_quorum_has_lease == 1
          and time() - process_start_time_seconds > 3 * partita_remote_upload_interval_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The backup is {{ $value | humanizeDuration }} behind, and tiered topics fill the disks; partita cluster status says why"

      - alert: PartitaBucketFailing
        expr: increase(partita_remote_failures_total[5m]) > 0 unless partita_remote_failures_total{job_name="read"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing at the bucket's job {{ $labels.job_name }}; partita cluster status has the error"

      - alert: PartitaBucketReadsFailing
        expr: increase(partita_remote_failures_total{job_name="read"}[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Consumers of {{ $labels.instance }} cannot get old records from the bucket; partita cluster status has the error"

      - alert: PartitaBucketDisowned
        expr: max by (job) (partita_remote_disowned) == 1
        labels: {severity: critical}
        annotations:
          summary: "The bucket has later metadata than this cluster, as after a restore elsewhere. Nothing is uploaded any more"

      - alert: PartitaProducesSlow
        expr: histogram_quantile(0.99, rate(partita_request_duration_seconds_bucket{api="Produce"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One produce in a hundred takes {{ $value | humanizeDuration }} on {{ $labels.instance }}"

      - alert: PartitaProducesRefused
        expr: rate(partita_refused_produces_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing produces with {{ $labels.error }}"

      - alert: PartitaConnectionsNearLimit
        expr: partita_connections > 0.9 * partita_connections_limit or rate(partita_refused_connections_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running out of connections"

      - alert: PartitaGroupLagging
        expr: max by (job, group, topic) (partita_group_lag_records) > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} is {{ $value }} records behind in {{ $labels.topic }}"

      - alert: PartitaGroupHeld
        expr: max by (job, group, topic) (partita_group_held_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} is still waiting for older records of {{ $labels.topic }}; partita group describe says which"

      # The two above need a login if names are guarded. These cover the groups that the scraper is not shown.
      - alert: PartitaUnnamedGroupLagging
        expr: partita_group_lag_max_records > 100000 unless on (job, instance) partita_group_lag_records > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A group on {{ $labels.instance }} is {{ $value }} records behind; partita group list names it"

      - alert: PartitaUnnamedGroupHeld
        expr: partita_growth_held_partitions > 0 unless on (job, instance) partita_group_held_partitions
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Groups on {{ $labels.instance }} are still waiting for older records in {{ $value }} partitions; partita doctor names them"

      # A resize of several steps rests for growth.watch.ms between two of them, and a shrink may wait for a group.
      - alert: PartitaResizeStalled
        expr: time() - max by (job) (partita_cluster_oldest_resize_timestamp_seconds > 0) > 2 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A resize began {{ $value | humanizeDuration }} ago; partita topic list names the topic, and describe says what it waits for"

      - alert: PartitaKeyOrderBreached
        expr: >-
          sum by (job) (increase(partita_growth_hold_breaches_total[1h])) > 0
          or max by (job) (delta(partita_cluster_cap_breaches[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A group may have read keys of a resized topic out of order; the log names it"
