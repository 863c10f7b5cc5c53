"""What a worker counts. A batch only leaves its arrays here; the sums are done in bulk."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from sidecar.events import Event, Malformed
from sidecar.judge import Judge
from sidecar.model import Model, Prediction
from sidecar.monitoring import metrics
from sidecar.monitoring.covariates import Covariate, ValueLimit
from sidecar.monitoring.drift import WINDOW
from sidecar.monitoring.metrics import LATENCY_BOUNDS, Metric, Series, matcher_label
from sidecar.monitoring.reference import signals, tally
from sidecar.stream.records import Batch, Progress
from sidecar.surface import Floats, Surface
from sidecar.verdicts import Verdict

_MOST_PENDING = 4000
_TIMED_RECORDS = 8
_outcome = attrgetter("model", "action", "reason")


@dataclass
class Report:
    """What a worker did since its last report."""

    counts: defaultdict[Series, float] = field(default_factory=lambda: defaultdict(float))
    latencies: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS) + 1))
    latency_sum: float = 0.0
    latest: dict[str, Floats] = field(default_factory=dict)
    """By model id, the drift signals of the latest searches."""
    progress: Mapping[int, Progress] | None = None
    """The partitions that it holds; None in its last report."""
    wait: str | None = None
    """What the delivery loop waits for, if anything."""


class Meter:
    """Counts one worker's searches, verdicts and delays."""

    def __init__(self, covariates: Sequence[Covariate], most_values: int) -> None:
        self._covariates, self._limit = covariates, ValueLimit(most_values)
        self._report = Report()
        self._judge: Judge | None = None
        self._outcomes: Counter[tuple[str | None, str, str]] = Counter()
        self._pending: dict[Model, list[tuple[Surface, Prediction]]] = defaultdict(list)
        self._values: dict[tuple[Model, str], list[Any]] = defaultdict(list)
        self._unsummed = 0

    def add(self, metric: Metric, amount: float, *labels: str) -> None:
        """Raise a counter."""
        self._report.counts[metric, labels] += amount

    def dead_letter(self, cause: str) -> None:
        """Count a dead letter."""
        self.add(metrics.DEAD_LETTERS, 1, cause)

    def waiting_for(self, wait: str | None) -> None:
        """Note the delivery loop's state, for the next report."""
        self._report.wait = wait

    def verdicts(self, judge: Judge, events: Sequence[Event | Malformed]) -> list[Verdict]:
        """The judge's verdicts, counted."""
        if judge is not self._judge or self._unsummed >= _MOST_PENDING:
            self._sum_up()
            self._judge = judge
        verdicts = judge.verdicts(events, self._observe)
        self._outcomes.update(map(_outcome, verdicts))
        self._unsummed += len(events)
        return verdicts

    def delivered(self, batch: Batch) -> None:
        """Time a few evenly spaced records, each standing for those up to the next."""
        now, size, report = time.time(), len(batch.values), self._report
        step = size // _TIMED_RECORDS + 1
        for index in range(0, size, step):
            if (stamp := batch.record(index).timestamp) > 0:
                seconds, records = max(now - stamp / 1000, 0), min(step, size - index)
                report.latencies[bisect_left(LATENCY_BOUNDS, seconds)] += records
                report.latency_sum += seconds * records

    def report(self, progress: Mapping[int, Progress] | None) -> Report:
        """Hand over the counts and start again from nothing."""
        self._sum_up()
        report, self._report = self._report, Report()
        report.progress = progress
        return report

    def _observe(
        self, model: Model, events: Sequence[Event], surface: Surface, prediction: Prediction
    ) -> None:
        # A re-match model sees only the risky searches, and those for a second time.
        if model.card.rematch is None:
            self._pending[model].append((surface, prediction))
            for covariate in self._covariates:
                name = covariate.name
                values = [e.covariates.get(name) if e.covariates else None for e in events]
                self._values[model, name] += values

    def _sum_up(self) -> None:
        if self._judge is None:
            return
        matchers: dict[str | None, str] = {m.id: matcher_label(m) for m in self._judge.models}
        for (model_id, action, reason), count in self._outcomes.items():
            matcher = matchers.get(model_id, metrics.NO_MATCHER)
            self.add(metrics.VERDICTS, count, matcher, action, reason)
        self.add(metrics.EVENTS, self._unsummed)
        for model, batches in self._pending.items():
            columns = [
                (s.scores[:, :2], s.count, p.unknown, s.failed, p.p_failure) for s, p in batches
            ]
            best_two, lengths, unknown, failed, risk = map(
                np.concatenate, zip(*columns, strict=True)
            )
            self._sum_risk(model, np.where(failed, np.nan, risk))
            self._sum_signals(model, signals(best_two, lengths, unknown))
        self._unsummed = 0
        for held in (self._outcomes, self._pending, self._values):
            held.clear()

    def _sum_risk(self, model: Model, risk: Floats) -> None:
        matcher, judged = matcher_label(model), risk[~np.isnan(risk)]
        self.add(metrics.SEARCHES, len(judged), matcher)
        self.add(metrics.FAILURES, float(judged.sum()), matcher)
        for covariate in self._covariates:
            name = covariate.name
            for value, searches, failures in covariate.group(self._values[model, name], risk):
                labels = matcher, name, self._limit(name, value)
                self.add(metrics.SLICE_SEARCHES, searches, *labels)
                self.add(metrics.SLICE_FAILURES, failures, *labels)

    def _sum_signals(self, model: Model, table: Floats) -> None:
        labels, latest = (matcher_label(model), model.id), self._report.latest
        self.add(metrics.DRIFT_SEARCHES, table.shape[1], *labels)
        for signal, sums in tally(table, model.card.reference.cuts).items():
            for cut, amount in enumerate(sums):
                self.add(metrics.DRIFT_OBSERVED, amount, *labels, signal, str(cut))
        latest[model.id] = np.hstack([latest.get(model.id, table[:, :0]), table])[:, -WINDOW:]
