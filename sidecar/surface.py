"""Events as arrays: the one place where candidates are collapsed, oriented, sorted and padded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import iadd
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from sidecar.card import Settings
from sidecar.events import PADDING, Candidate, Event, Id

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
# A surface's scores, subjects, seconds, places and count.
_Ranked = tuple[Floats, Ints, Floats, NDArray[np.int32], Ints]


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
        if set(map(type, ids)) == {int}:  # three times quicker than `str` on each
            texts = msgspec.json.encode(ids)[1:-1].split(b",")
        else:
            texts = [str(i).encode(errors="surrogatepass") for i in ids]
        digests = b"".join(map(xxh3_64_digest, texts))
    return np.frombuffer(digests, ">i8").astype(np.int64)


def build_surface(events: Sequence[Event], settings: Settings) -> Surface:
    """Turn events into arrays. No row depends on another."""
    lengths = [len(event.candidates) for event in events]
    flat: list[Candidate] = reduce(iadd, [event.candidates for event in events], [])
    scores = _oriented([candidate.score for candidate in flat], settings)
    if settings.perturbed:
        _lift_to_best_perturbation(scores, flat, settings)
    keys = keys_of([candidate.subject for candidate in flat])

    if len(set(lengths)) == 1 and lengths[0] >= settings.depth:
        shape = len(events), lengths[0]
        ranked = _rank(scores.reshape(shape), keys.reshape(shape), settings.depth)
        failed = ranked[-1] == 0
    else:
        ranked = _rank_ragged(scores, keys, np.array(lengths, np.int64), settings.depth)
        failed = (ranked[-1] == 0) & np.array(lengths, bool)
    perturbations = _perturbations(events, *ranked[-2:], settings)
    return Surface(*ranked, failed, perturbations, _covariates(events, settings.covariates))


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
    return number if abs(number) < PADDING else np.nan


def _oriented(values: Sequence[float | None], settings: Settings) -> Floats:
    scores = np.fromiter(values, np.float64, len(values))
    scores[np.abs(scores) >= PADDING] = np.nan
    return -scores if settings.distance else scores


def _lift_to_best_perturbation(scores: Floats, flat: list[Candidate], settings: Settings) -> None:
    where = [index for index, candidate in enumerate(flat) if candidate.perturbations]
    if where:
        tries = [flat[index].perturbations or [] for index in where]
        starts = np.cumsum([0, *map(len, tries[:-1])])
        best = np.fmax.reduceat(_oriented(list(chain.from_iterable(tries)), settings), starts)
        scores[where] = np.fmax(scores[where], best)


def _rank_ragged(scores: Floats, keys: Ints, lengths: Ints, depth: int) -> _Ranked:
    """Rank lists in rectangles of like lengths, so that one long list pads no other."""
    shape = len(lengths), depth
    ranked: Any = (
        np.empty(shape),
        np.empty(shape, np.int64),
        np.empty(shape),
        np.empty(shape, np.int32),
        np.empty(len(lengths), np.int64),
    )
    size_class = np.frexp(np.maximum(lengths, depth))[1]
    for size in set(size_class.tolist()):
        rows = size_class == size
        entries = np.repeat(rows, lengths)
        inside = np.arange(max(lengths[rows].max(), depth)) < lengths[rows, None]
        block_scores, block_keys = np.full(inside.shape, np.nan), np.zeros(inside.shape, np.int64)
        block_scores[inside], block_keys[inside] = scores[entries], keys[entries]
        for target, source in zip(ranked, _rank(block_scores, block_keys, depth), strict=True):
            target[rows] = source
    return cast("_Ranked", ranked)


def _rank(scores: Floats, keys: Ints, depth: int) -> _Ranked:
    """Keep each subject's best score, sort each row, and cut it to `depth`. Works in place."""
    places = np.arange(scores.shape[1], dtype=np.int32)[None].repeat(len(scores), axis=0)
    seconds, absent = scores * np.nan, np.isnan(scores)
    # Padding gets a key of its own, so that it never looks like a repeated subject.
    np.copyto(keys, places, where=absent)

    by_key = np.sort(keys, axis=1)
    repeats = by_key[:, 1:] == by_key[:, :-1]
    if np.count_nonzero(repeats):
        rows = np.flatnonzero(repeats.any(axis=1))
        order = np.lexsort((-scores[rows], keys[rows]))
        row, column = np.nonzero(repeats[rows])
        better, worse = (rows[row], order[row, column]), (rows[row], order[row, column + 1])
        seconds[better] = scores[worse]
        scores[worse], seconds[worse], absent[worse] = np.nan, np.nan, True
    keys[absent] = 0

    # Most matchers sort their lists, and those rows need no work.
    in_order = (scores[:, :-1] > scores[:, 1:]) | absent[:, 1:]
    columns: list[Any] = [scores, keys, seconds, places]
    if np.count_nonzero(in_order) < in_order.size:
        rows = np.flatnonzero(~in_order.all(axis=1))
        order = np.lexsort((keys[rows], -scores[rows]))[:, :depth]
        for values in columns:
            values[rows, :depth] = values[rows[:, None], order]
    if scores.shape[1] > depth:
        columns = [values[:, :depth].copy() for values in columns]
    return columns[0], columns[1], columns[2], columns[3], (~absent).sum(axis=1)


def _perturbations(events: Sequence[Event], places: Any, count: Ints, settings: Settings) -> Floats:
    """The best subject's scores over its perturbations: each view's sorted, best view first."""
    table = np.empty((len(events), settings.views, settings.tries))
    if not table.size:
        return table
    table.fill(np.nan)
    for row in np.flatnonzero(count).tolist():
        candidates = events[row].candidates
        subject = str(candidates[places[row, 0]].subject)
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
