"""Bytewax, batched, with its offsets in a consumer group."""

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.run import cli_main
from confluent_kafka import OFFSET_STORED

from benchmarks.pipelines.peers import scoring

job = scoring.job()
alerts = scoring.scorer(job)
source = KafkaSource(
    [job.servers],
    [job.scores],
    starting_offset=OFFSET_STORED,
    add_config={
        "group.id": job.group,
        "enable.auto.commit": "true",
        "auto.commit.interval.ms": "1000",
        "auto.offset.reset": "earliest",
        "fetch.queue.backoff.ms": "10",
    },
)
flow = Dataflow("alerts")
found = op.flat_map_batch(
    "score",
    op.input("scores", flow, source),
    lambda batch: [KafkaSinkMessage(*pair) for pair in batch and alerts([m.value for m in batch])],
)
op.output("alerts", found, KafkaSink([job.servers], job.alerts))
cli_main(flow)
