"""From a batch of records to the alerts, verdicts, audits and dead letters that it gives."""

from dataclasses import dataclass
from itertools import compress

import msgspec

from sidecar.audit import audited
from sidecar.events import Malformed
from sidecar.judge import Judge
from sidecar.monitoring import metrics
from sidecar.monitoring.meter import Meter
from sidecar.reading.formats import Decoder
from sidecar.stream.records import Batch, Output, dead_letter, reply
from sidecar.stream.settings import Topics
from sidecar.verdicts import is_alert

_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class Router:
    """The sidecar's work on each batch."""

    topics: Topics
    decoder: Decoder
    all_verdicts: bool = False
    audit_rate: float = 0.0

    @property
    def outputs(self) -> tuple[str, ...]:
        """The topics that it writes to."""
        topics = self.topics
        optional = (topics.verdicts, topics.audits), (self.all_verdicts, self.audit_rate)
        return topics.alerts, topics.dead_letters, *compress(*optional)

    def route(self, batch: Batch, judge: Judge, meter: Meter) -> list[Output]:
        """Every record gives a verdict or a dead letter; a malformed one with an id gives both."""
        topics, rate, outputs = self.topics, self.audit_rate, []
        events, origins = self.decoder(batch.values, lambda index: batch.record(index).key)
        verdicts = meter.verdicts(judge, events)
        alerts = wanted = list(map(is_alert, verdicts))
        if rate:
            wanted = [
                alert or audited(verdict.id, rate)  # type: ignore[arg-type]
                for alert, verdict in zip(alerts, verdicts, strict=True)
            ]
        rows, audits, set_aside = range(len(events)), 0, None
        for row in rows if self.all_verdicts else compress(rows, wanted):
            event, verdict, record = events[row], verdicts[row], batch.record(origins[row])
            if isinstance(event, Malformed):
                # A record of many searches is set aside once, however many of them are bad.
                if origins[row] != set_aside:
                    set_aside, cause = origins[row], event.cause
                    meter.dead_letter(cause)
                    outputs.append(dead_letter(topics.dead_letters, record, cause, event.detail))
                if event.id is None:
                    continue
            value = _encode(verdict)
            if alerts[row]:
                outputs.append(reply(topics.alerts, record, verdict.id, value))
            elif wanted[row]:
                audits += 1
                outputs.append(reply(topics.audits, record, verdict.id, value))
            if self.all_verdicts:
                outputs.append(reply(topics.verdicts, record, verdict.id, value))
        if audits:
            meter.add(metrics.AUDITS, audits)
        if batch.tombstones:
            meter.add(metrics.TOMBSTONES, batch.tombstones)
        return outputs
