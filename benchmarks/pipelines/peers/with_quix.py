"""Quix Streams: a streaming dataframe, or a batching sink."""

from quixstreams import Application
from quixstreams.sinks import BatchingSink, SinkBatch

from benchmarks.pipelines.peers import scoring

job = scoring.job()
alerts = scoring.scorer(job)
app = Application(
    broker_address=job.servers,
    consumer_group=job.group,
    auto_offset_reset="earliest",
    commit_interval=1.0,
    commit_every=6000 * job.batched,
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
)


class AlertSink(BatchingSink):
    def __init__(self) -> None:
        super().__init__()
        self._producer = app.get_producer()

    def write(self, batch: SinkBatch) -> None:
        for items in batch.iter_chunks(1000):
            for key, value in alerts([item.value for item in items]):
                self._producer.produce(job.alerts, value, key)
        self._producer.flush()


frame = app.dataframe(app.topic(job.scores, value_deserializer="bytes"))
if job.batched:
    frame.sink(AlertSink())
else:
    frame = frame.apply(lambda value: [alert for _, alert in alerts([value])], expand=True)
    frame.to_topic(app.topic(job.alerts, value_serializer="bytes"))
app.run()
