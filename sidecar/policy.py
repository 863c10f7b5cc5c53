"""The action policy: from a risk to a verdict."""

from collections.abc import Sequence

import numpy as np

from sidecar.events import Event
from sidecar.model import Model, Prediction
from sidecar.rematch.plan import RematchPlan, perturbable
from sidecar.surface import Bools, Surface, answered, tied
from sidecar.verdicts import Action, Rematch, Verdict


def unjudged(event: Event, model: Model | None, action: Action, reason: str) -> Verdict:
    """The verdict on a search that has no risk to go by."""
    matcher, model_id = (model.card.matcher, model.id) if model else (None, None)
    verdict = Verdict(event.id, event.matcher or matcher, model_id, None, None, action, reason)
    verdict.probe, verdict.rematch_of = event.probe, event.rematch_of
    return verdict


def decide(
    model: Model,
    events: Sequence[Event],
    surface: Surface,
    prediction: Prediction,
    plan: RematchPlan | None,
) -> list[Verdict]:
    """One verdict for each event. Each rule overrides those above it.

    `plan` is that of the matcher's re-match model, which may be `model` itself.
    """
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
        for row in _rows(somebody):
            places = surface.places[row, : min(settings.rank, surface.count[row])]
            verdicts[row].shortlist = [events[row].candidates[place].subject for place in places]
    for row in _rows(prediction.likeliest >= somebody * settings.rank):
        place = surface.places[row, prediction.likeliest[row]]
        verdicts[row].suggestion = events[row].candidates[place].subject
    for row in _rows(risk > card.operating_point):
        verdicts[row].action, verdicts[row].reason = "recapture", "predicted_failure"
    for row in _rows(tied(surface, settings)):
        verdicts[row].action, verdicts[row].reason = "recapture", "tie"
    if card.rematch:
        for row, event in enumerate(events):
            if not event.candidates:
                verdicts[row] = unjudged(event, model, "recapture", "rematch_failed")
            elif verdicts[row].action == "accept" and (
                doubt := _doubt(card.rematch, event, risk[row], somebody[row])
            ):
                verdicts[row].action, verdicts[row].reason = "recapture", doubt
    elif plan:
        for row in _rows(risk > plan.trigger):
            event, verdict = events[row], verdicts[row]
            if event.probe is not None and event.eyes and perturbable(event.eyes):
                verdict.action, verdict.reason = "rematch", "predicted_failure"
                verdict.rematch = Rematch(plan.pattern.around(event.eyes))
    for row in _rows(surface.failed | np.isnan(risk)):
        verdicts[row] = unjudged(events[row], model, "review", "failed_search")
    return verdicts


def _doubt(plan: RematchPlan, event: Event, risk: float, somebody: bool) -> str | None:
    """Why a re-match may not be accepted: the best of many tries lifts a stranger's score too."""
    if plan.accept_limit is None:
        return "no_rematch_threshold"
    if max(len(c.perturbations or ()) for c in event.candidates) > len(plan.pattern.offsets):
        return "too_many_tries"
    return "possible_stranger" if somebody and risk > plan.accept_limit else None


def _rows(chosen: Bools) -> list[int]:
    rows: list[int] = chosen.nonzero()[0].tolist()
    return rows
