"""A kafka-python loop that only reads and parses."""

import json

from kafka import KafkaConsumer

from benchmarks.pipelines.peers import scoring

job = scoring.job()
for record in KafkaConsumer(
    job.scores,
    bootstrap_servers=job.servers,
    group_id=job.group,
    auto_offset_reset="earliest",
    auto_commit_interval_ms=1000,
):
    json.loads(record.value)
