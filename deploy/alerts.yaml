# Prometheus rules. They take each job's masters to be scraped under one `job` label that starts
# with riomaster.
groups:
  - name: riomaster
    rules:
      - alert: RiomasterHasNoLeader
        expr: >-
          (max by (job) (up{job=~"riomaster.*"})
          unless on (job) riomaster_leader + riomaster_starting > 0)
          or absent(up{job=~"riomaster.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No master serves {{ $labels.job }}, and none is starting.
      - alert: RiomasterJobFailed
        expr: riomaster_failed == 1
        labels: {severity: critical}
        annotations:
          summary: The job has skipped more records than --max_skipped allows.
      - alert: RiomasterLosesRecords
        expr: >-
          riomaster_lost_records >
          (riomaster_lost_records offset 15m or 0 * riomaster_lost_records)
        labels: {severity: warning}
        annotations:
          summary: Records of {{ $labels.dataset }} were skipped. The status page lists them.
      - alert: RiomasterTrainersStalled
        expr: riomaster_stalled_trainers > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} trainers have work and consume nothing."
      - alert: RiomasterTrainingWaitsForData
        expr: avg_over_time(riomaster_loader_slowest_waiting_ratio[5m]) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A rank waits for {{ $labels.dataset }} {{ $value | humanizePercentage }} of the time.
