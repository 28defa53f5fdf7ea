# Prometheus rules. They see every job that reports to this Prometheus: add a job_name matcher if
# other Flink jobs do.
groups:
  - name: densiflow
    rules:
      - record: densiflow:checkpoints:increase2m
        expr: sum by (job_name) (increase(flink_jobmanager_job_numberOfCompletedCheckpoints[2m]))

      - alert: DensiflowNotCheckpointing
        expr: |
          max_over_time(densiflow:checkpoints:increase2m[1d]) > 0
          unless max_over_time(densiflow:checkpoints:increase2m[4m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_name }} has committed nothing for 5 minutes"
          description: Bring the job or the brokers back. Any cause is under Exceptions on Flink's page.

      - alert: DensiflowInputLost
        expr: sum by (job_name) (flink_taskmanager_job_task_operator_densiflow_lost_records) > 0
        keep_firing_for: 24h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_name }} never saw {{ $value }} records that retention deleted"
          description: Keep the inputs' retention above your longest outage and backlog.

      - alert: DensiflowWarmingUp
        expr: |
          sum by (job_name) (rate(flink_taskmanager_job_task_operator_densiflow_warming_up[1h]))
          > 0.95 * sum by (job_name) (rate(flink_taskmanager_job_task_operator_densiflow_records[1h]))
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} scores nearly nothing"
          description: Its key may be an id. Key it by a field that repeats, or set one_stream.

      - alert: DensiflowRestarting
        expr: sum by (job_name) (increase(flink_jobmanager_job_numRestarts[30m])) > 20
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} keeps restarting"
          description: The cause is under Exceptions on Flink's page.

      - alert: DensiflowDeadLetters
        expr: |
          sum by (job_name) (rate(flink_taskmanager_job_task_operator_densiflow_dead_letters[10m]))
          > 0.01 * sum by (job_name) (rate(flink_taskmanager_job_task_operator_densiflow_records[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} refuses over 1% of its records"
          description: Each dead letter gives its reason. The input's shape may have changed.

      - alert: DensiflowFallingBehind
        expr: |
          sum by (job_name) (deriv(flink_taskmanager_job_task_operator_pendingRecords[15m])) > 0
          and sum by (job_name) (flink_taskmanager_job_task_operator_pendingRecords) > 1000000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} has a growing backlog"
          description: Raise its parallelism.

      # A spike may open and close between two scrapes, so the counter is watched too.
      - alert: DensiflowIncident
        expr: |
          sum by (job_name) (flink_taskmanager_job_task_operator_densiflow_open_alerts) > 0
          or sum by (job_name) (increase(flink_taskmanager_job_task_operator_densiflow_alerts[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} has found an incident"
          description: Its alerts topic names the stream, with what was seen and what was expected.
