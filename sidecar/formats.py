"""The shapes in which a matcher's responses can arrive."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from sidecar.events import Event, Malformed, decode_event

F = TypeVar("F", bound=Callable[..., Any])

Decoder = Callable[
    [Sequence[bytes], Callable[[int], bytes | None]],
    tuple[list[Event | Malformed], Sequence[int]],
]
"""From records' values, and a way to ask for a record's key, to searches and each one's record."""


def decode_events(
    values: Sequence[bytes], key_of: Callable[[int], bytes | None]
) -> tuple[list[Event | Malformed], Sequence[int]]:
    """The decoder for matchwatch's own events: one search a record."""
    return list(map(decode_event, values)), range(len(values))


def format_options(command: F) -> F:
    """Give a command the options that choose a record format, as its `decoder` argument."""
    return click.option(
        "--format",
        "decoder",
        type=click.Choice(["events"]),
        default="events",
        callback=lambda _context, _parameter, _name: decode_events,
        help="The shape of the records.",
    )(command)
