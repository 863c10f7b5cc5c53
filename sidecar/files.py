"""Files of score events and labels."""

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike

import click
import msgspec

from sidecar.errors import InputError
from sidecar.events import Event, Id, Label, Malformed, decode_event

_BATCH_BYTES = 1 << 19


@dataclass(frozen=True)
class Source:
    """Files of searches, and how to read them. `-` is stdin."""

    paths: tuple[str, ...]

    def batches(self) -> Iterator[list[Event | Malformed]]:
        """Every record in order. A malformed one's `detail` names its file and line."""
        for path in self.paths:
            for lines in _numbered_lines(path):
                events = [decode_event(line) for _, line in lines]
                for (number, _), event in zip(lines, events, strict=True):
                    if isinstance(event, Malformed):
                        event.detail = f"{path}, line {number}: {event.detail}"
                yield events

    def events(self) -> Iterator[Event]:
        """Every event in order; raises `InputError` at the first malformed record."""
        for batch in self.batches():
            for event in batch:
                if isinstance(event, Malformed):
                    raise InputError(event.detail)
                yield event


def read_events(*paths: str | PathLike[str]) -> Iterator[Event]:
    """Read score events from files."""
    return Source(tuple(map(str, paths))).events()


def read_labels(path: str | PathLike[str]) -> dict[str, Id | None]:
    """Read each search's truth, by the text of its id. The latest label for an id stands."""
    truths = {}
    for lines in _numbered_lines(str(path)):
        for number, line in lines:
            try:
                label = msgspec.json.decode(line, type=Label)
            except ValueError as error:
                raise InputError(f"{path}, line {number}: not a label: {error}") from error
            truths[str(label.id)] = label.truth
    return truths


def _numbered_lines(path: str) -> Iterator[list[tuple[int, bytes]]]:
    start = 1
    try:
        with gzip.open(path) if path.endswith(".gz") else click.open_file(path, "rb") as file:
            while lines := file.readlines(_BATCH_BYTES):
                yield [pair for pair in enumerate(lines, start) if not pair[1].isspace()]
                start += len(lines)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if start == 1:
        raise InputError(f"{path}: the file is empty")
