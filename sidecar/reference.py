"""The distributions of a model's training traffic, against which live traffic is compared."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

if TYPE_CHECKING:
    from sidecar.surface import Surface


class Histogram(Struct, frozen=True):
    """`shares[i]` of the values lie above `edges[i - 1]` and at or below `edges[i]`."""

    edges: list[float]
    shares: list[float]


class Reference(Struct, frozen=True):
    """Histograms by signal name, and the share of candidates that the memory did not know."""

    histograms: dict[str, Histogram]
    unknown_share: float


def signals(surface: "Surface") -> dict[str, NDArray[np.float64]]:
    """Each search's top score, gap and list length; NaN where it has none."""
    top, second = surface.scores[:, 0], surface.scores[:, 1]
    return {"top_score": top, "gap": top - second, "list_length": surface.count.astype(np.float64)}


def describe(surface: "Surface", unknown: NDArray[np.float64]) -> Reference:
    """Summarise training traffic. `unknown` is each search's share of unknown candidates."""
    histograms = {}
    for name, signal in signals(surface).items():
        values = signal[~np.isnan(signal)]
        if len(values):
            edges = np.unique(np.quantile(values, np.arange(1, 10) / 10))
            counts = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)
            histograms[name] = Histogram(edges.tolist(), (counts / len(values)).tolist())
    return Reference(histograms, float(unknown.mean()))
