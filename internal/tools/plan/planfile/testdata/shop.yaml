cluster:
  network: 10Gbit/s
  disk_size: 8TB
  disk_bandwidth: 500MB/s

defaults:
  record_size: 1KB
  producer_rate: 50MB/s
  retention: 3d
  growth: 30%/year

topics:
  - name: orders
    throughput: 2000 records/s
    mean_throughput: 500 records/s
    keys: ordered
    join: checkout
    groups:
      - {name: billing, handler_time: 8ms, threads_per_pod: 4}
      - {name: search, consumer_rate: 5MB/s, outage: 1h, drain: 30min}
  - name: payments
    throughput: 400 records/s
    keys: ordered
    join: checkout
    current_partitions: 12
    groups:
      - {name: ledger, handler_time: 10ms}
  - name: clicks
    throughput: 200MB/s
    mean_throughput: 60MB/s
    compression_ratio: 4
    consumer_rate: 25MB/s
  - name: prices
    throughput: 20000 records/day
    cleanup: compact
    distinct_keys: 5000
    handler_time: 50ms
