"""What is read from Kafka and written to it, whichever the client."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

Headers = Sequence[tuple[str, bytes | None]]


class Record(NamedTuple):
    """A record that was read. `timestamp` is in milliseconds since the epoch."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes
    headers: Headers


class Batch(NamedTuple):
    """One poll's records, less its tombstones. Most need only their value, so the rest is lazy."""

    values: list[bytes]
    record: Callable[[int], Record]
    tombstones: int


class Output(NamedTuple):
    """A record to write."""

    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers = ()


class Progress(NamedTuple):
    """How far a partition has been handled, and how many records wait beyond that."""

    offset: int
    lag: int


def reply(topic: str, record: Record, search_id: object, value: bytes) -> Output:
    """An output that keeps the record's key (else the search's id) and its trace."""
    key = str(search_id).encode() if record.key is None else record.key
    return Output(topic, key, value, _trace(record))


def dead_letter(topic: str, record: Record, cause: str, detail: str) -> Output:
    """The record's own bytes, with the cause and its position in headers."""
    facts = {
        "cause": cause,
        "detail": detail,
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
    }
    headers = [(f"matchwatch.{name}", str(fact).encode()) for name, fact in facts.items()]
    return Output(topic, record.key, record.value, [*headers, *_trace(record)])


def _trace(record: Record) -> Headers:
    return [header for header in record.headers if header[0] == "traceparent" and header[1]]
