"""The core: a pure function from a batch of events to a batch of verdicts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from os import PathLike
from typing import Any, cast

from msgspec import structs

from sidecar.errors import InputError
from sidecar.events import Event, EventLike, Malformed, as_events
from sidecar.model import Model, Prediction, model_files
from sidecar.policy import decide, unjudged
from sidecar.surface import Surface, build_surface
from sidecar.verdicts import Verdict

Observer = Callable[[Model, Sequence[Event], Surface, Prediction], None]
_route = attrgetter("matcher", "rematch_of")


class Judge:
    """Gives verdicts. It keeps no state and does no I/O.

    Each matcher has one first-pass model, and may have one re-match model.
    """

    def __init__(self, models: Iterable[Model]) -> None:
        self.models = tuple(models)
        self._first_pass: dict[str | None, Model] = {}
        self._rematch: dict[str | None, Model] = {}
        for model in self.models:
            stage = self._rematch if model.card.rematch else self._first_pass
            if stage.setdefault(model.card.matcher, model) is not model:
                kind = "re-match models" if model.card.rematch else "models"
                raise InputError(f"two {kind} are for the matcher {model.card.matcher!r}")
        self._plans = {name: model.card.rematch for name, model in self._rematch.items()}
        self._matchers = {model.card.matcher for model in self.models}
        for model in self._rematch.values():
            if self._first_pass:
                _check_pair(self._first_pass.get(model.card.matcher), model)

    @classmethod
    def load(cls, *paths: str | PathLike[str]) -> "Judge":
        """Load model files, or directories of them."""
        return cls(Model.load(file) for path in paths for file in model_files(path))

    def score(self, event: EventLike) -> Verdict:
        """Judge one event: an `Event`, a dict or JSON text."""
        return self.score_batch([event])[0]

    def score_batch(self, events: Iterable[EventLike]) -> list[Verdict]:
        """Judge many events, in order. No verdict depends on the rest of its batch."""
        return self.verdicts(as_events(events))

    def verdicts(
        self, events: Sequence[Event | Malformed], observe: Observer | None = None
    ) -> list[Verdict]:
        """Judge decoded events. `observe` is shown each model's arrays, for metrics."""
        try:
            alike = len(set(map(_route, events))) == 1
        except AttributeError:  # a malformed event
            alike = False
        if alike:
            return self._judge(cast("Sequence[Event]", events), observe)

        verdicts: list[Any] = [None] * len(events)
        groups: defaultdict[tuple[str | None, bool], list[int]] = defaultdict(list)
        for index, event in enumerate(events):
            if isinstance(event, Malformed):
                verdicts[index] = Verdict(
                    event.id, None, None, None, None, "review", "malformed_event"
                )
            else:
                groups[self._matcher(event.matcher), event.rematch_of is None].append(index)
        for indexes in groups.values():
            group = cast("list[Event]", [events[index] for index in indexes])
            for index, verdict in zip(indexes, self._judge(group, observe), strict=True):
                verdicts[index] = verdict
        return verdicts

    def _matcher(self, name: str | None) -> str | None:
        """With one matcher loaded, an event or a model that names none stands for any."""
        if len(self._matchers) == 1 and (name is None or None in self._matchers):
            return next(iter(self._matchers))
        return name

    def _judge(self, events: Sequence[Event], observe: Observer | None) -> list[Verdict]:
        """Judge events of one matcher that are all first passes or all re-matches."""
        matcher, first_pass = self._matcher(events[0].matcher), events[0].rematch_of is None
        model = (self._first_pass if first_pass else self._rematch).get(matcher)
        if model is None:
            if matcher in self._first_pass:
                return [unjudged(e, None, "recapture", "no_rematch_model") for e in events]
            return [unjudged(event, None, "review", "no_model") for event in events]
        surface = build_surface(events, model.card.settings)
        prediction = model.predict(surface)
        if observe:
            observe(model, events, surface, prediction)
        return decide(model, events, surface, prediction, self._plans.get(matcher))


def _check_pair(first: Model | None, second: Model) -> None:
    """A re-match threshold keeps strangers out only beside the first pass it was learned for."""
    card = second.card
    if first is None:
        raise InputError(
            f"the re-match model {second.id} is for the matcher {card.matcher!r}, but no "
            "first-pass model is; train both with the same --matcher"
        )
    assert card.rematch
    learned_for = structs.replace(card.settings, match_threshold=card.rematch.first_threshold)
    for name in ("distance", "match_threshold", "rank", "false_alarm", "miss"):
        ours, theirs = getattr(learned_for, name), getattr(first.card.settings, name)
        if ours != theirs:
            raise InputError(
                f"the re-match model {second.id} was trained with --{name.replace('_', '-')} "
                f"{ours}, but the first-pass model {first.id} with {theirs}; train both alike"
            )
