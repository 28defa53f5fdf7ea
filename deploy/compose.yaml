# Kafka, and a Flink cluster for each job: docker compose -f deploy/compose.yaml up --build
# The job files are in deploy/compose. Each start of a job's container reads its file, and resumes
# from its state. So after an edit: docker compose -f deploy/compose.yaml restart density
name: densiflow

x-flink: &flink
  image: densiflow
  pull_policy: never
  restart: unless-stopped
  depends_on:
    image: {condition: service_completed_successfully}
    topics: {condition: service_completed_successfully}
  volumes: ["state:/state", "./compose:/jobs:ro"]

x-density: &density
  <<: *flink
  environment:
    JOB_MANAGER_RPC_ADDRESS: density
    FLINK_PROPERTIES: &properties |
      taskmanager.memory.process.size: 3g
      taskmanager.memory.segment-size: 256kb
      metrics.reporter.prometheus.factory.class: org.apache.flink.metrics.prometheus.PrometheusReporterFactory

x-classify: &classify
  <<: *flink
  environment:
    JOB_MANAGER_RPC_ADDRESS: classify
    FLINK_PROPERTIES: *properties

services:
  # Builds the image that the four Flink services share, and ends.
  image:
    image: densiflow
    build: {context: .., dockerfile: deploy/Dockerfile}
    entrypoint: ["true"]

  kafka:
    image: apache/kafka:4.2.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: JOBS
      KAFKA_LISTENERS: HOST://:9092,JOBS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,JOBS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,JOBS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

  topics:
    image: apache/kafka:4.2.1
    depends_on: [kafka]
    command:
      - sh
      - -ec
      - for topic in metrics labeled unlabeled; do /opt/kafka/bin/kafka-topics.sh
        --bootstrap-server kafka:19092 --create --if-not-exists --topic $$topic; done

  density:
    <<: *density
    ports: ["127.0.0.1:8081:8081"]
    command: standalone-job --job-classname org.apache.flink.client.python.PythonDriver
      -pym densiflow.jobs /jobs/density.yaml

  density-worker:
    <<: *density
    command: taskmanager

  classify:
    <<: *classify
    ports: ["127.0.0.1:8082:8081"]
    command: standalone-job --job-classname org.apache.flink.client.python.PythonDriver
      -pym densiflow.jobs /jobs/classify.yaml

  classify-worker:
    <<: *classify
    command: taskmanager

volumes:
  kafka:
  state:
