"""Score events and labels, and their decoding from JSON."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

Id = str | int
Eyes = tuple[tuple[float, float], tuple[float, float]]


class Candidate(Struct, gc=False, omit_defaults=True):
    """One score of one gallery subject. Null, NaN, infinite and ±FLT_MAX scores are padding."""

    subject: Id
    score: float | None
    perturbations: list[float | None] | None = None


class Event(Struct, gc=False, omit_defaults=True):
    """One search: a probe's candidates, in any order.

    `truth` is the probe's real subject, null for a stranger, and absent when unlabelled.
    """

    id: Id
    candidates: list[Candidate]
    time: str | int | float | None = None
    matcher: str | None = None
    probe: Id | None = None
    eyes: Eyes | None = None
    covariates: dict[str, Any] | None = None
    rematch_of: Id | None = None
    truth: Id | UnsetType | None = UNSET


class Label(Struct, gc=False):
    """The real subject of a search; null for a stranger. The latest label for an id stands."""

    id: Id
    truth: Id | None


class Malformed(Struct, gc=False):
    """A record that is not an event.

    `cause` is one of a few fixed words, safe for logs and metrics; `detail` is for people.
    """

    cause: str
    detail: str
    id: Id | None = None


EventLike = Event | Malformed | Mapping[str, Any] | bytes | str


class _Identified(Struct):
    id: Id


_decode = msgspec.json.Decoder(Event, strict=False).decode


def decode_event(data: bytes | str) -> Event | Malformed:
    """Read one JSON event. Never raises."""
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        pass
    # The standard parser also takes NaN and Infinity, which Python matchers write.
    try:
        return convert_event(json.loads(data))
    except UnicodeError:
        return Malformed("not_utf8", "the text is not UTF-8")
    except RecursionError:
        return Malformed("too_deep", "the JSON is nested too deeply")
    except ValueError as error:
        return Malformed("not_json", f"not JSON: {error}")


def convert_event(fields: object) -> Event | Malformed:
    """Check already parsed JSON against the event schema. Never raises."""
    try:
        return msgspec.convert(fields, Event, strict=False)
    except ValueError as error:
        try:
            known = msgspec.convert(fields, _Identified).id
        except ValueError:
            known = None
        return Malformed("invalid_event", f"not a score event: {error}", known)


def as_events(items: Iterable[EventLike]) -> list[Event | Malformed]:
    """Take events in any form that the Python API accepts."""
    return [
        item
        if isinstance(item, Event | Malformed)
        else decode_event(item)
        if isinstance(item, bytes | str)
        else convert_event(item)
        for item in items
    ]
