"""The core: a pure function from a batch of events to a batch of verdicts."""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike

from sidecar.errors import InputError
from sidecar.events import Event, EventLike, Malformed, as_events
from sidecar.model import Model, Prediction, model_files
from sidecar.policy import decide, review
from sidecar.surface import Surface, build_surface
from sidecar.verdicts import Verdict

Observer = Callable[[Model, Sequence[Event], Surface, Prediction], None]


class Judge:
    """Gives verdicts with one model for each matcher. It keeps no state and does no I/O."""

    def __init__(self, models: Iterable[Model]) -> None:
        self.models = tuple(models)
        self._by_matcher: dict[str | None, Model] = {}
        for model in self.models:
            if self._by_matcher.setdefault(model.card.matcher, model) is not model:
                raise InputError(f"two models are for the matcher {model.card.matcher!r}")
        if len(self.models) == 1:
            self._by_matcher[None] = self.models[0]
        # A model trained on searches that named no matcher serves any, if it is the only one.
        self._any = self._by_matcher[None] if list(self._by_matcher) == [None] else None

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
        verdicts: dict[int, Verdict] = {}
        groups: dict[Model, tuple[list[int], list[Event]]] = {}
        for index, event in enumerate(events):
            if isinstance(event, Malformed):
                verdicts[index] = Verdict(
                    event.id, None, None, None, None, "review", "malformed_event"
                )
            elif model := self._by_matcher.get(event.matcher, self._any):
                indexes, group = groups.setdefault(model, ([], []))
                indexes.append(index)
                group.append(event)
            else:
                verdicts[index] = review(event, None, "no_model")
        for model, (indexes, group) in groups.items():
            surface = build_surface(group, model.card.settings)
            prediction = model.predict(surface)
            if observe:
                observe(model, group, surface, prediction)
            verdicts.update(zip(indexes, decide(model, group, surface, prediction), strict=True))
        return [verdicts[index] for index in range(len(events))]
