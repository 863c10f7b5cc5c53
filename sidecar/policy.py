"""The action policy: from a risk to a verdict."""

from collections.abc import Sequence

import numpy as np

from sidecar.events import Event
from sidecar.model import Model, Prediction
from sidecar.surface import Surface, answered, tied
from sidecar.verdicts import Verdict


def review(event: Event, model: Model | None, reason: str) -> Verdict:
    """The verdict on a search that cannot be judged."""
    model_id = model.id if model else None
    verdict = Verdict(event.id, event.matcher, model_id, None, None, "review", reason)
    verdict.probe, verdict.rematch_of = event.probe, event.rematch_of
    return verdict


def decide(
    model: Model, events: Sequence[Event], surface: Surface, prediction: Prediction
) -> list[Verdict]:
    """One verdict for each event. Each rule overrides those above it."""
    card, settings = model.card, model.card.settings
    risk, somebody = prediction.p_failure, answered(surface, settings)
    model_id, matcher = model.id, card.matcher
    verdicts = [
        Verdict(
            event.id,
            event.matcher or matcher,
            model_id,
            event.candidates[place].subject if named else None,
            p_failure,
            "accept",
            "predicted_success",
            None,
            None,
            event.probe,
            None,
            event.rematch_of,
        )
        for event, place, named, p_failure in zip(
            events, surface.places[:, 0].tolist(), somebody.tolist(), risk.tolist(), strict=True
        )
    ]
    if settings.rank > 1:
        for row in np.flatnonzero(somebody).tolist():
            places = surface.places[row, : min(settings.rank, surface.count[row])]
            verdicts[row].shortlist = [events[row].candidates[place].subject for place in places]
    outside_answer = prediction.likeliest >= somebody * settings.rank
    for row in np.flatnonzero(outside_answer).tolist():
        place = surface.places[row, prediction.likeliest[row]]
        verdicts[row].suggestion = events[row].candidates[place].subject
    for row in np.flatnonzero(risk > card.operating_point).tolist():
        verdicts[row].action, verdicts[row].reason = "recapture", "predicted_failure"
    for row in np.flatnonzero(tied(surface, settings)).tolist():
        verdicts[row].action, verdicts[row].reason = "recapture", "tie"
    for row in np.flatnonzero(surface.failed | np.isnan(risk)).tolist():
        verdicts[row] = review(events[row], model, "failed_search")
    return verdicts
