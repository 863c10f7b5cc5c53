"""Reasons to refuse training data, each with what to do about it."""

import numpy as np

from sidecar.card import Settings
from sidecar.errors import InputError
from sidecar.surface import Bools
from training.searches import Searches

MIN_EACH = 10


def check_learnable(searches: Searches, failed: Bools, settings: Settings) -> None:
    """Refuse labelled searches from which no honest model can come."""
    if not len(searches):
        raise InputError("no search is labelled: give each a `truth`, or pass --labels FILE")
    _check_truths(searches, settings)
    wrong = int(failed.sum())
    if min(wrong, len(failed) - wrong) < MIN_EACH:
        raise InputError(
            f"of {len(failed):,} labelled searches, {wrong:,} are failures; training needs at "
            f"least {MIN_EACH} failures and {MIN_EACH} successes, and does better with 100. "
            "Label more searches, and include the hard captures"
        )
    if min(len(np.unique(searches.people[side])) for side in (failed, ~failed)) < 3:
        raise InputError(
            "the failures, or the successes, all come from one or two people, so the model "
            "cannot be validated on others; label searches of more people"
        )
    for name, column in zip(settings.covariates, searches.surface.covariates.T, strict=True):
        if np.isnan(column).all():
            raise InputError(f"no labelled search has a numeric covariate named {name!r}")
    if settings.tries > 1 and np.isnan(searches.surface.perturbations[:, :, 1]).all():
        raise InputError("the features need `perturbations`, but no best candidate has any")


def _check_truths(searches: Searches, settings: Settings) -> None:
    surface = searches.surface
    genuine = (surface.subjects == searches.truths[:, None]) & searches.enrolled[:, None]
    others = ~genuine & ~np.isnan(surface.scores)
    if searches.enrolled.any() and not genuine.any():
        raise InputError(
            f"none of the {searches.enrolled.sum():,} truths is among the best candidates of its "
            "search. Either truths and subjects are spelled differently, or the scores run the "
            f"other way: {_other_direction(settings)}"
        )
    score = np.where(genuine, surface.scores, np.inf).min(axis=1, keepdims=True)
    compared = others & genuine.any(axis=1, keepdims=True)
    beaten = (compared & (surface.scores > score)).sum()
    if beaten > 2 * (compared & (surface.scores < score)).sum() + MIN_EACH:
        raise InputError(
            "the true subject mostly scores worse than the other candidates, so the labels "
            f"contradict the score direction: {_other_direction(settings)}"
        )


def _other_direction(settings: Settings) -> str:
    if settings.distance:
        return "if higher is better, leave out --distance"
    return "if lower is better, pass --distance"
