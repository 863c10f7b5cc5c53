"""Events as arrays: the one place where candidates are collapsed, oriented, sorted and padded."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from sidecar.card import Settings
from sidecar.events import Candidate, Event, Id

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# FLT_MAX is often printed to a few digits, so all that is near it counts as padding.
_PADDING = 3.4e38


@dataclass(frozen=True, slots=True)
class Surface:
    """The best subjects of each search: one row a search, best first, `settings.depth` wide.

    Subjects with equal scores stand in the order of their keys, never in the order given.
    """

    scores: Floats
    """Higher is better, so distances are negated. NaN where the list has run out."""
    subjects: Ints
    """Keys from `keys_of`; 0 where the list has run out."""
    seconds: Floats
    """The subject's second-best score, from another view or template; NaN if it has none."""
    places: NDArray[np.int32]
    """Where the subject's best score stands in `event.candidates`."""
    count: Ints
    """Distinct subjects on the whole list."""
    failed: Bools
    """The list held nothing but padding."""
    perturbations: Floats
    """The best subject's perturbation scores, oriented: (searches, `settings.views`, `.tries`)."""
    covariates: Floats
    """One column for each of `settings.covariates`; NaN where missing."""


def keys_of(ids: Sequence[Id]) -> Ints:
    """Hash ids to XXH3-64 keys. An integer and its decimal text are the same id."""
    try:
        digests = b"".join(map(xxh3_64_digest, map(str.encode, ids)))  # type: ignore[arg-type]
    except (TypeError, UnicodeError):
        digests = b"".join([xxh3_64_digest(str(i).encode(errors="surrogatepass")) for i in ids])
    return np.frombuffer(digests, ">i8").astype(np.int64)


def build_surface(events: Sequence[Event], settings: Settings) -> Surface:
    """Turn events into arrays. No row depends on another."""
    lists = [event.candidates for event in events]
    flat = list(chain.from_iterable(lists))
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    scores = _oriented([candidate.score for candidate in flat], settings)
    if settings.perturbed:
        _lift_to_best_perturbation(scores, flat, settings)
    keys = keys_of([candidate.subject for candidate in flat])

    shape = len(events), settings.depth
    table = np.full(shape, np.nan), np.zeros(shape, np.int64), np.full(shape, np.nan)
    places, count = np.zeros(shape, np.int32), np.zeros(len(events), np.int64)
    for rows, block_scores, block_keys in _blocks(scores, keys, lengths):
        *ranked, count[rows] = _rank(block_scores, block_keys)
        width = min(block_scores.shape[1], settings.depth)
        for target, source in zip((*table, places), ranked, strict=True):
            target[rows, :width] = source[:, :width]

    return Surface(
        *table,
        places=places,
        count=count,
        failed=(count == 0) & (lengths > 0),
        perturbations=_perturbations(events, places[:, 0], count, settings),
        covariates=_covariates(events, settings.covariates),
    )


def answered(surface: Surface, settings: Settings) -> Bools:
    """Whether the matcher's answer is somebody: a best score that reaches any match threshold."""
    reached: Bools = surface.scores[:, 0] >= settings.oriented_threshold
    return reached


def tied(surface: Surface, settings: Settings) -> Bools:
    """Whether different subjects tie for the last place in the answer."""
    level: Bools = surface.scores[:, settings.rank - 1] == surface.scores[:, settings.rank]
    return level & answered(surface, settings)


def as_number(value: object) -> float:
    """A covariate's value as a number; NaN if it is missing or is not one."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return np.nan
    return number if abs(number) < _PADDING else np.nan


def _oriented(values: Sequence[float | None], settings: Settings) -> Floats:
    scores = np.fromiter(values, np.float64, len(values))
    scores[np.abs(scores) >= _PADDING] = np.nan
    return -scores if settings.distance else scores


def _lift_to_best_perturbation(scores: Floats, flat: list[Candidate], settings: Settings) -> None:
    where = [index for index, candidate in enumerate(flat) if candidate.perturbations]
    if where:
        tries = [flat[index].perturbations or [] for index in where]
        starts = np.cumsum([0, *map(len, tries[:-1])])
        best = np.fmax.reduceat(_oriented(list(chain.from_iterable(tries)), settings), starts)
        scores[where] = np.fmax(scores[where], best)


def _blocks(scores: Floats, keys: Ints, lengths: Ints) -> list[tuple[Any, Floats, Ints]]:
    """Cut the flat arrays into rectangles of like-sized lists, so one long list pads no other."""
    if not len(scores):
        return []
    if (lengths == lengths[0]).all():
        return [(slice(None), scores.reshape(len(lengths), -1), keys.reshape(len(lengths), -1))]
    starts = np.cumsum(lengths) - lengths
    size_class = np.frexp(np.maximum(lengths, 16))[1]
    blocks = []
    for size in np.unique(size_class):
        rows = np.flatnonzero(size_class == size)
        columns = np.arange(max(lengths[rows].max(), 1))
        inside = columns < lengths[rows, None]
        index = (starts[rows, None] + columns) * inside
        blocks.append((rows, np.where(inside, scores[index], np.nan), keys[index]))
    return blocks


def _rank(scores: Floats, keys: Ints) -> tuple[Floats, Ints, Floats, Ints, Ints]:
    """Sort each row and keep each subject's best: scores, keys, seconds, places and count."""
    places = np.empty(scores.shape, np.int64)
    places[:] = np.arange(scores.shape[1])
    seconds, absent = np.full(scores.shape, np.nan), np.isnan(scores)
    # Padding gets a key of its own, so that it never looks like a repeated subject.
    keys = np.where(absent, places, keys)

    by_key = np.sort(keys, axis=1)
    repeats = by_key[:, 1:] == by_key[:, :-1]
    if repeats.any():
        rows = np.flatnonzero(repeats.any(axis=1))
        order = np.lexsort((-scores[rows], keys[rows]))
        row, column = np.nonzero(repeats[rows])
        better, worse = (rows[row], order[row, column]), (rows[row], order[row, column + 1])
        seconds[better] = scores[worse]
        scores[worse], seconds[worse], absent[worse] = np.nan, np.nan, True

    keys[absent] = 0
    # Most matchers sort their lists, and those rows need no work.
    in_order = (scores[:, :-1] > scores[:, 1:]) | absent[:, 1:]
    if not in_order.all():
        rows = np.flatnonzero(~in_order.all(axis=1))
        order = np.lexsort((keys[rows], -scores[rows]))
        for values in (scores, keys, seconds, places):
            values[rows] = values[rows[:, None], order]
    return scores, keys, seconds, places, scores.shape[1] - absent.sum(axis=1)


def _perturbations(events: Sequence[Event], best: Any, count: Ints, settings: Settings) -> Floats:
    """The best subject's scores over its perturbations: each view's sorted, best view first."""
    table = np.full((len(events), settings.views, settings.tries), np.nan)
    if not table.size:
        return table
    for row in np.flatnonzero(count).tolist():
        candidates = events[row].candidates
        subject = str(candidates[best[row]].subject)
        views = [
            _oriented([c.score, *(c.perturbations or ())], settings)
            for c in candidates
            if str(c.subject) == subject
        ]
        lists = [np.sort(view[~np.isnan(view)])[::-1].tolist() for view in views]
        for index, view in enumerate(sorted(lists, reverse=True)[: settings.views]):
            table[row, index, : len(view)] = view[: settings.tries]
    return table


def _covariates(events: Sequence[Event], names: Sequence[str]) -> Floats:
    table = np.empty((len(events), len(names)))
    for column, name in enumerate(names):
        table[:, column] = [as_number((event.covariates or {}).get(name)) for event in events]
    return table
