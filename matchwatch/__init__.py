"""Predict which of a biometric matcher's answers are wrong.

This module is the whole Python API; the `sidecar` and `training` packages behind it are private.
Names load on first use, so importing it is quick and needs no extra.
"""

from typing import Any

from sidecar.extras import load

# Public name: (module, the extra that it needs).
_NAMES: dict[str, tuple[str, str | None]] = {
    "Candidate": ("sidecar.events", None),
    "Event": ("sidecar.events", None),
    "InputError": ("sidecar.errors", None),
    "Judge": ("sidecar.judge", None),
    "MatchwatchError": ("sidecar.errors", None),
    "Settings": ("sidecar.card", None),
    "StreamError": ("sidecar.errors", None),
    "Verdict": ("sidecar.verdicts", None),
    "read_events": ("sidecar.files", None),
    "train": ("training.predictor.train", "train"),
}

__all__ = list(_NAMES)


def __getattr__(name: str) -> Any:
    if name not in _NAMES:
        raise AttributeError(f"module 'matchwatch' has no attribute {name!r}")
    module, extra = _NAMES[name]
    return load(f"{module}:{name}", extra)
