"""Where Kafka is, and what to read and write there."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Connection:
    """How to reach a cluster."""

    bootstrap_servers: str
    client: str = "kafka-python"
    connect_timeout: float = 15.0


@dataclass(frozen=True)
class Topics:
    """The names of matchwatch's topics."""

    scores: str = "match.scores"
    alerts: str = "match.alerts"
    verdicts: str = "match.verdicts"
    labels: str = "match.labels"
    audits: str = "match.audits"
    dead_letters: str = "match.dead-letters"


@dataclass(frozen=True)
class Subscription:
    """One member's part in a consumer group."""

    topic: str
    group: str
    outputs: tuple[str, ...]
    """The topics that it writes to, which must exist."""
    exactly_once: bool = False
    batch_size: int = 1000
