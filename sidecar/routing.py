"""From a batch of records to the alerts, verdicts and dead letters that it gives rise to."""

from collections import Counter

import msgspec

from sidecar.events import Malformed
from sidecar.formats import Decoder
from sidecar.judge import Judge
from sidecar.stream.records import Batch, Output, dead_letter, reply
from sidecar.stream.settings import Topics
from sidecar.verdicts import is_alert

_encode = msgspec.json.Encoder().encode


class Router:
    """The sidecar's work on each batch."""

    def __init__(
        self, judge: Judge, topics: Topics, decoder: Decoder, *, all_verdicts: bool
    ) -> None:
        self.judge = judge
        self.counts: Counter[str] = Counter()
        self.outputs = (topics.alerts, topics.dead_letters, *[topics.verdicts] * all_verdicts)
        self._topics, self._decoder, self._all_verdicts = topics, decoder, all_verdicts

    def route(self, batch: Batch) -> list[Output]:
        """Every record gives a verdict or a dead letter; a malformed one with an id gives both."""
        topics, outputs = self._topics, []
        events, origins = self._decoder(batch.values, lambda index: batch.record(index).key)
        for event, origin, verdict in zip(
            events, origins, self.judge.verdicts(events), strict=True
        ):
            alert = is_alert(verdict)
            if not (alert or self._all_verdicts):
                continue
            record = batch.record(origin)
            if isinstance(event, Malformed):
                self.counts["dead_letters"] += 1
                outputs.append(dead_letter(topics.dead_letters, record, event.cause, event.detail))
                if event.id is None:
                    continue
            value = _encode(verdict)
            if alert:
                self.counts["alerts"] += 1
                outputs.append(reply(topics.alerts, record, verdict.id, value))
            if self._all_verdicts:
                outputs.append(reply(topics.verdicts, record, verdict.id, value))
        self.counts.update(events=len(events), tombstones=batch.tombstones)
        return outputs
