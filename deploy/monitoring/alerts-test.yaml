# promtool test rules deploy/monitoring/alerts-test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a long gap in the checkpoints pages, and a short one does not
    interval: 1m
    input_series:
      - series: flink_jobmanager_job_numberOfCompletedCheckpoints{job_name="long"}
        values: 0+12x20 _x20 0+12x20
      - series: flink_jobmanager_job_numberOfCompletedCheckpoints{job_name="short"}
        values: 0+12x28 _ 0+12x20
    alert_rule_test:
      - eval_time: 30m
        alertname: DensiflowNotCheckpointing
        exp_alerts:
          - exp_labels: {job_name: long, severity: critical}
            exp_annotations:
              summary: long has committed nothing for 5 minutes
              description: Bring the job or the brokers back. Any cause is under Exceptions on Flink's page.

  - name: deleted input pages, also after a restart has reset its count
    interval: 1m
    input_series:
      - series: flink_taskmanager_job_task_operator_densiflow_lost_records{job_name="late"}
        values: 70x5 0x20
      - series: flink_taskmanager_job_task_operator_densiflow_lost_records{job_name="sound"}
        values: 0x25
    alert_rule_test:
      - eval_time: 20m
        alertname: DensiflowInputLost
        exp_alerts:
          - exp_labels: {job_name: late, severity: critical}
            exp_annotations:
              summary: late never saw 70 records that retention deleted
              description: Keep the inputs' retention above your longest outage and backlog.

  - name: a job that is keyed by an id is named
    interval: 10m
    input_series:
      - series: flink_taskmanager_job_task_operator_densiflow_records{job_name="orders"}
        values: 0+1000x50
      - series: flink_taskmanager_job_task_operator_densiflow_warming_up{job_name="orders"}
        values: 0+1000x50
      - series: flink_taskmanager_job_task_operator_densiflow_records{job_name="hosts"}
        values: 0+1000x50
      - series: flink_taskmanager_job_task_operator_densiflow_warming_up{job_name="hosts"}
        values: 0+1000x5 5000x44
    alert_rule_test:
      - eval_time: 7h
        alertname: DensiflowWarmingUp
        exp_alerts:
          - exp_labels: {job_name: orders, severity: warning}
            exp_annotations:
              summary: orders scores nearly nothing
              description: Its key may be an id. Key it by a field that repeats, or set one_stream.

  - name: an incident fires while it is open, and a spike for five minutes
    interval: 1m
    input_series:
      - series: flink_taskmanager_job_task_operator_densiflow_alerts{job_name="outage"}
        values: 0x9 1x50
      - series: flink_taskmanager_job_task_operator_densiflow_open_alerts{job_name="outage"}
        values: 0x9 1x29 0x20
      - series: flink_taskmanager_job_task_operator_densiflow_alerts{job_name="spike"}
        values: 3x49 4x10
      - series: flink_taskmanager_job_task_operator_densiflow_open_alerts{job_name="spike"}
        values: 0x60
    alert_rule_test:
      - {eval_time: 9m, alertname: DensiflowIncident, exp_alerts: []}
      - eval_time: 30m
        alertname: DensiflowIncident
        exp_alerts:
          - exp_labels: {job_name: outage, severity: warning}
            exp_annotations:
              summary: outage has found an incident
              description: Its alerts topic names the stream, with what was seen and what was expected.
      - eval_time: 52m
        alertname: DensiflowIncident
        exp_alerts:
          - exp_labels: {job_name: spike, severity: warning}
            exp_annotations:
              summary: spike has found an incident
              description: Its alerts topic names the stream, with what was seen and what was expected.
      - {eval_time: 58m, alertname: DensiflowIncident, exp_alerts: []}
