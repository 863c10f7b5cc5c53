"""Predict which of a biometric matcher's answers are wrong.

This module is the whole Python API; the `sidecar` and `training` packages behind it are private.
Names load on first use, so importing it is quick and needs no extra.
"""

from typing import Any

from sidecar.extras import load

# Public name: (module, the extra that it needs).
_NAMES: dict[str, tuple[str, str | None]] = {
    "Analysis": ("training.analysis.result", "analysis"),
    "Candidate": ("sidecar.events", None),
    "Connection": ("sidecar.stream.settings", None),
    "Emitter": ("sidecar.emitter", None),
    "Evaluation": ("training.evaluation.results", "train"),
    "Event": ("sidecar.events", None),
    "Eyes": ("sidecar.events", None),
    "Face": ("training.matchers.faces", "train"),
    "InputError": ("sidecar.errors", None),
    "Judge": ("sidecar.judge", None),
    "KafkaWindow": ("training.retraining.sources", "train"),
    "Label": ("sidecar.events", None),
    "Matcher": ("sidecar.rematch.matcher", None),
    "MatchwatchError": ("sidecar.errors", None),
    "Model": ("sidecar.model", None),
    "Security": ("sidecar.stream.settings", None),
    "Settings": ("sidecar.card", None),
    "SimulatedMatcher": ("training.matchers.simulated", "train"),
    "StreamError": ("sidecar.errors", None),
    "Subspace": ("training.matchers.subspace", "train"),
    "Topics": ("sidecar.stream.settings", None),
    "Verdict": ("sidecar.verdicts", None),
    "analyze": ("training.analysis.analyze", "analysis"),
    "evaluate": ("training.evaluation.evaluate", "train"),
    "iter_labels": ("sidecar.reading.files", None),
    "load_faces": ("training.matchers.faces", "train"),
    "normalise": ("training.matchers.faces", "train"),
    "read_events": ("sidecar.reading.files", None),
    "retrain": ("training.retraining.retrain", "train"),
    "simulate": ("training.simulation", None),
    "train": ("training.predictor.train", "train"),
    "train_rematch": ("training.rematch.train", "train"),
}

__all__ = list(_NAMES)


def __getattr__(name: str) -> Any:
    if name not in _NAMES:
        raise AttributeError(f"module 'matchwatch' has no attribute {name!r}")
    module, extra = _NAMES[name]
    return load(f"{module}:{name}", extra)
