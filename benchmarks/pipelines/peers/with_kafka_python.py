"""A kafka-python loop: as its README writes one, or tuned with batches."""

from kafka import KafkaConsumer, KafkaProducer

from benchmarks.pipelines.peers import scoring

job = scoring.job()
alerts = scoring.scorer(job)
shared = {"bootstrap_servers": job.servers, "metrics_enabled": not job.batched}
producer = KafkaProducer(**shared, linger_ms=100 * job.batched, batch_size=1 << 18)
consumer = KafkaConsumer(
    job.scores,
    **shared,
    group_id=job.group,
    auto_offset_reset="earliest",
    auto_commit_interval_ms=1000,
    max_poll_records=1000,
)
while job.batched:
    if values := [record.value for records in consumer.poll(500).values() for record in records]:
        for key, value in alerts(values):
            producer.send(job.alerts, value, key)
        producer.flush()
for record in consumer:
    for key, value in alerts([record.value]):
        producer.send(job.alerts, value, key)
