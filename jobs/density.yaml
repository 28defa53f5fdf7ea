# Scores each request's latency against its host's own live density.
job: density
name: latency
kafka: {bootstrap_servers: "localhost:9092"}
input: {topic: metrics, key: host, value: timing.total_ms}
output: {alerts: alerts, scores: scores, snapshots: densities, dead_letters: dead}
state_dir: ./state
