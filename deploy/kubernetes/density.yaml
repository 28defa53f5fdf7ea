# Needs the Flink Kubernetes Operator, 1.13 or later. Change the image, the bucket and the job file.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata:
  name: densiflow-density
spec:
  image: densiflow:0.1.0
  flinkVersion: v2_2
  serviceAccount: flink
  flinkConfiguration:
    taskmanager.numberOfTaskSlots: "1"
    # Ten network buffers should hold a batch of records.
    taskmanager.memory.segment-size: 256kb
    # Room for Python: cache_mb, and 1.25 GB more.
    taskmanager.memory.task.off-heap.size: 2304m
    # For RocksDB.
    taskmanager.memory.managed.size: 512m
    high-availability.type: kubernetes
    high-availability.storageDir: s3://my-bucket/densiflow/recovery
    # The operator needs these two here. They are the job file's state_dir and name.
    execution.checkpointing.dir: s3://my-bucket/densiflow/latency/checkpoints
    execution.checkpointing.savepoint-dir: s3://my-bucket/densiflow/latency/savepoints
    metrics.reporter.prometheus.factory.class: org.apache.flink.metrics.prometheus.PrometheusReporterFactory
  podTemplate:
    metadata:
      annotations:
        # The job file is part of this spec, so that the operator upgrades the job at each edit.
        densiflow/job: |
          job: density
          name: latency
          kafka: {bootstrap_servers: "kafka:9092"}
          input: {topic: metrics, key: host, value: timing.total_ms}
          output: {alerts: alerts, scores: scores, snapshots: densities, dead_letters: dead}
          state_dir: s3://my-bucket/densiflow
          cache_mb: 1024
      labels:
        app.kubernetes.io/part-of: densiflow
    spec:
      containers:
        - name: flink-main-container
          env:
            - {name: ENABLE_BUILT_IN_PLUGINS, value: flink-s3-fs-presto-2.2.1.jar}
          ports:
            - {name: metrics, containerPort: 9249}
          volumeMounts:
            - {name: job, mountPath: /job, readOnly: true}
      volumes:
        - name: job
          downwardAPI:
            items:
              - path: job.yaml
                fieldRef: {fieldPath: "metadata.annotations['densiflow/job']"}
  jobManager:
    resource: {memory: 2g, cpu: 1}
  taskManager:
    resource: {memory: 5g, cpu: 2}
  job:
    jarURI: local:///opt/flink/opt/flink-python-2.2.1.jar
    entryClass: org.apache.flink.client.python.PythonDriver
    args: [-pym, densiflow.jobs, /job/job.yaml]
    parallelism: 2
    # The operator's default, stateless, would discard the models at each upgrade.
    upgradeMode: savepoint
