"""The delivery loop: read, handle, write, and only then commit."""

import signal
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from threading import Event

from kafka import KafkaConsumer, TopicPartition

from sidecar.errors import StreamError
from sidecar.stream.kafka_python import Reader, Writer, _common, list_topics
from sidecar.stream.records import Batch, Output, Progress, Record
from sidecar.stream.settings import Connection, Subscription

_POLL_SECONDS = 0.5
_PUBLISH_BATCH = 2000


def stop_on_signals() -> Event:
    """An event that SIGTERM and Ctrl-C set."""
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return stop


def pump(
    connection: Connection,
    subscription: Subscription,
    handle: Callable[[Batch], Sequence[Output]],
    stop: Event,
    *,
    on_progress: Callable[[Mapping[int, Progress]], None] | None = None,
    on_delivered: Callable[[Batch], None] | None = None,
) -> None:
    """Handle a topic's records until `stop` is set, then finish the batch in hand and commit.

    No offset is committed before every output of its record is acknowledged. `on_progress` is
    called between batches, about once a second, with the partitions that this member holds.
    `on_delivered` is called when a batch's outputs are acknowledged.
    """
    _require_topics(connection, [subscription.topic, *subscription.outputs])
    with (
        closing(Writer(connection)) as writer,
        closing(Reader(connection, subscription)) as reader,
    ):
        due, uncommitted = 0.0, False
        while not stop.is_set():
            batch = reader.poll(_POLL_SECONDS)
            if batch.values or batch.tombstones:
                writer.write(handle(batch))
                uncommitted = True
                if on_delivered:
                    on_delivered(batch)
            if time.monotonic() >= due:
                if uncommitted:
                    reader.commit()
                due, uncommitted = time.monotonic() + 1, False
                if on_progress:
                    on_progress(reader.progress())
        if uncommitted:
            reader.commit()


def publish(connection: Connection, topics: Sequence[str], outputs: Iterable[Output]) -> int:
    """Write outputs to `topics` in bounded memory; return how many were acknowledged."""
    _require_topics(connection, topics)
    count, remaining = 0, iter(outputs)
    with closing(Writer(connection)) as writer:
        while chunk := list(islice(remaining, _PUBLISH_BATCH)):
            writer.write(chunk)
            count += len(chunk)
    return count


def scan(
    connection: Connection, topic: str, since: int = 0, until: int | None = None
) -> Iterator[Record]:
    """The committed records now on a topic, stamped in [since, until) ms. It joins no group."""
    _require_topics(connection, [topic])
    with KafkaConsumer(
        **_common(connection), enable_auto_commit=False, isolation_level="read_committed"
    ) as consumer:
        partitions = [TopicPartition(topic, p) for p in consumer.partitions_for_topic(topic)]
        ends = consumer.end_offsets(partitions)
        starts = consumer.offsets_for_times(dict.fromkeys(partitions, since))
        waiting = [partition for partition in partitions if starts[partition]]
        consumer.assign(waiting)
        for partition in waiting:
            consumer.seek(partition, starts[partition].offset)
        while waiting := [p for p in waiting if consumer.position(p) < ends[p]]:
            for partition, records in consumer.poll(200).items():
                for r in records:
                    in_window = since <= r.timestamp and (until is None or r.timestamp < until)
                    if in_window and r.value is not None and r.offset < ends[partition]:
                        yield Record(
                            r.topic, r.partition, r.offset, r.timestamp, r.key, r.value, r.headers
                        )


def _require_topics(connection: Connection, topics: Sequence[str]) -> None:
    if missing := sorted(set(topics) - list_topics(connection)):
        raise StreamError(
            f"no topic named {', '.join(missing)} at {connection.bootstrap_servers}; "
            "create it, or name another with the --*-topic options"
        )
