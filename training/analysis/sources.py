"""Whatever a user hands over, as one table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import polars as pl

from sidecar.card import Settings
from sidecar.errors import InputError
from sidecar.events import Event, Id
from sidecar.files import Source
from sidecar.judge import Judge
from sidecar.model import Model
from sidecar.opening import open_bytes, suffix
from training.analysis.columns import Table
from training.analysis.events import tabulate
from training.analysis.formula import Formula
from training.readers.tables import LINE, read_chunks
from training.searches import with_labels

Data = str | PathLike[str] | Source | pl.DataFrame | Mapping[str, Any] | Iterable[Event]

_TABLES = (".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq")


@dataclass(frozen=True)
class EventOptions:
    """How score events become outcomes. A model brings its own settings."""

    settings: Settings
    model: str | PathLike[str] | None
    labels: Mapping[str, Id | None] | None

    @property
    def given(self) -> bool:
        """Whether any is set that could mean nothing for a table of trials."""
        return bool(
            self.model or self.labels or self.settings != Settings(distance=self.settings.distance)
        )


def load(data: Data, formula: Formula | None, options: EventOptions) -> Table:
    """Read a table, or derive one from score events."""
    if isinstance(data, str | PathLike):
        data = Source((fspath(data),))
    if isinstance(data, Source):
        tables = data == Source(data.paths) and all(map(_holds_table, data.paths))
        if tables and formula and not options.given:
            return _read(data.paths, formula)
        try:
            return _derive(data.events(), options, ", ".join(data.paths))
        except InputError as error:
            if tables and not formula:
                raise InputError(
                    f"a table needs a formula, as in --formula 'rank1 ~ camera + (1 | subject)'. "
                    f"Read as scores instead: {error}"
                ) from error
            raise
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        if not formula:
            raise InputError("a table needs a formula, as in 'rank1 ~ camera + (1 | subject)'")
        if options.given:
            raise InputError("a model, labels, a rank and a match threshold need score events")
        return Table(_frame(data).with_row_index(LINE, 1), "the table")
    return _derive(data, options, "the events")


def _holds_table(path: str) -> bool:
    if path != "-":
        return suffix(path) in _TABLES
    with open_bytes(path) as file:
        return b"{" not in file.peek(8)[:8]


def _read(paths: tuple[str, ...], formula: Formula) -> Table:
    if len(paths) > 1:
        raise InputError("give one table; only files of score events can be several")
    chunks = read_chunks(paths[0], formula.columns)
    if not formula.has_dot:
        chunks = (chunk[[LINE, *dict.fromkeys(formula.columns)]] for chunk in chunks)
    return Table(pl.concat(chunks, rechunk=False), paths[0])


def _frame(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    # Column by column and through lists, which takes a pandas frame without pyarrow.
    columns = {str(name): data[name] for name in getattr(data, "columns", data)}
    lists = {name: getattr(c, "tolist", lambda c=c: c)() for name, c in columns.items()}
    try:
        return pl.DataFrame(lists, strict=False)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"not a table: {error}") from error


def _derive(events: Iterable[Event], options: EventOptions, name: str) -> Table:
    settings, judge = options.settings, None
    if options.model:
        model = Model.load(options.model)
        for name in ("distance", "match_threshold", "rank"):
            if getattr(settings, name) not in (
                getattr(s, name) for s in (Settings(), model.card.settings)
            ):
                raise InputError(f"the model has another {name} setting; leave that option out")
        settings, judge = model.card.settings, Judge([model])
    if options.labels:
        events = with_labels(events, {str(key): truth for key, truth in options.labels.items()})
    return tabulate(events, settings, judge, name)
