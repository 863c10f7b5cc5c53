"""The kafka-python client."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import CommitFailedError, KafkaError, RebalanceInProgressError

from sidecar.errors import StreamError
from sidecar.stream.records import Batch, Output, Progress, Record
from sidecar.stream.settings import Connection, Subscription


def _common(connection: Connection) -> dict[str, Any]:
    return {
        "bootstrap_servers": connection.bootstrap_servers.split(","),
        "bootstrap_timeout_ms": int(connection.connect_timeout * 1000),
        "client_id": "matchwatch",
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
    }


def list_topics(connection: Connection) -> set[str]:
    """The cluster's topics; raises `StreamError` if it cannot be reached."""
    try:
        with KafkaConsumer(**_common(connection)) as consumer:
            return set(consumer.topics())
    except (KafkaError, ValueError) as error:
        raise StreamError(
            f"no Kafka broker answers at {connection.bootstrap_servers}; "
            "check --bootstrap-servers, or start a local one with `matchwatch broker`"
        ) from error


class Writer:
    """An idempotent producer."""

    def __init__(self, connection: Connection) -> None:
        self._producer = KafkaProducer(
            **_common(connection), acks="all", linger_ms=100, batch_size=1 << 18
        )

    def write(self, outputs: Iterable[Output]) -> None:
        """Return once every output is acknowledged."""
        try:
            send = self._producer.send
            futures = [send(o.topic, o.value, o.key, list(o.headers)) for o in outputs]
            self._producer.flush()
            # flush() does not raise for a failed send.
            for future in futures:
                future.get()
        except KafkaError as error:
            raise StreamError(f"Kafka refused a write: {type(error).__name__}") from error

    def close(self) -> None:
        self._producer.close(timeout=5)


class Reader:
    """A group member that commits only when told to."""

    def __init__(self, connection: Connection, subscription: Subscription) -> None:
        self._consumer = KafkaConsumer(
            subscription.topic,
            **_common(connection),
            group_id=subscription.group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            max_poll_records=subscription.batch_size,
            session_timeout_ms=10_000,
        )

    def poll(self, timeout: float) -> Batch:
        polled = list(chain.from_iterable(self._consumer.poll(timeout * 1000).values()))
        kept: Sequence[Any] = [record for record in polled if record.value is not None]

        def record(index: int) -> Record:
            r = kept[index]
            return Record(r.topic, r.partition, r.offset, r.timestamp, r.key, r.value, r.headers)

        return Batch([record.value for record in kept], record, len(polled) - len(kept))

    def commit(self) -> None:
        """Commit all that was polled. After a rebalance, the new owner reads it again."""
        try:
            self._consumer.commit(timeout_ms=10_000)
        except (CommitFailedError, RebalanceInProgressError):
            return

    def progress(self) -> dict[int, Progress]:
        consumer, progress = self._consumer, {}
        for partition in consumer.assignment():
            offset = consumer.position(partition, timeout_ms=100) or 0
            end = consumer.highwater(partition) or 0
            progress[partition.partition] = Progress(offset, max(end - offset, 0))
        return progress

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=5000)
