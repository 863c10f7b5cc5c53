"""Training: fit, validate out of fold, choose the operating point, export and check."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike

import numpy as np
import onnx
from sklearn.model_selection import StratifiedGroupKFold

from sidecar.card import Card, Settings, Validation
from sidecar.errors import MatchwatchError
from sidecar.events import Event
from sidecar.model import Model
from sidecar.reference import describe
from sidecar.surface import Bools, Floats, Ints, tied
from training import fproc
from training.atomic import write_atomically
from training.predictor import features
from training.predictor.checks import check_learnable
from training.predictor.export import seal
from training.predictor.graph import FLOAT, INT64, compute
from training.predictor.svm import CalibratedSvm
from training.searches import Searches, collect, failures, take

Report = Callable[[str], None]
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Trained:
    """A fitted model, ready to save."""

    graph: onnx.ModelProto
    card: Card
    trained_on: Ints
    held_out_risk: Floats
    """Each search's out-of-fold `p_failure`; NaN where it is unlabelled or a failed search."""

    def to_bytes(self) -> bytes:
        return seal(self.graph, self.card, self.trained_on)

    def model(self) -> Model:
        return Model(self.to_bytes())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file atomically."""
        write_atomically(path, self.to_bytes())


def train(
    events: Iterable[Event], settings: Settings | None = None, report: Report = lambda _: None
) -> Trained:
    """Fit a model on one matcher's events. The same events give the same model."""
    settings = features.widen(settings or Settings())
    return fit(collect(events, settings), settings, report)


def fit(searches: Searches, settings: Settings, report: Report = lambda _: None) -> Trained:
    """Fit a model on searches that were collected with `features.widen(settings)`."""
    labelled = take(searches, searches.usable)
    failed, weights = failures(labelled, settings), labelled.weights
    check_learnable(labelled, failed, settings)

    report("Fitting")
    inputs = features.Inputs.learn(labelled.surface, settings)
    names = settings.features or (*features.PAPER, "top", "length")
    kernel = "linear" if settings.kernel == "auto" else settings.kernel
    tensor = features.build(inputs, names)
    table = compute(tensor, labelled.surface)
    risk = np.empty(len(failed))
    for seen, held in StratifiedGroupKFold(5).split(table, failed, labelled.people):
        svm = CalibratedSvm(kernel).fit(table[seen], failed[seen], weights[seen])
        risk[held] = svm.transform(table[held])
    svm = CalibratedSvm(kernel).fit(table, failed, weights)

    ties = tied(labelled.surface, settings)
    point = _operating_point(np.where(ties, 1.0, risk), failed, weights, settings)
    rates = fproc.rates((risk > point) | ties, failed, weights)
    p_failure = inputs.graph.include(svm.to_onnx(), tensor).op("Reshape", [-1])
    zero = p_failure * 0.0
    outputs = {
        "p_failure": p_failure.op("Cast", to=FLOAT),
        "likeliest": (zero - 1.0).op("Cast", to=INT64),
        "unknown": zero,
    }
    card = Card(
        matcher=searches.matcher,
        settings=settings,
        operating_point=point,
        recipe=f"{kernel} SVM on {', '.join(names)}",
        validation=Validation(
            len(failed), int(failed.sum()), *rates, fproc.area(risk, failed, weights)
        ),
        reference=describe(searches.surface, np.zeros(len(searches))),
    )
    held_out_risk = np.full(len(searches), np.nan)
    held_out_risk[searches.usable] = risk
    trained = Trained(inputs.graph.model(outputs), card, searches.fingerprints, held_out_risk)
    exported = trained.model().predict(labelled.surface).p_failure
    if not (difference := np.abs(exported - svm.transform(table)).max()) <= _TOLERANCE:
        raise MatchwatchError(f"onnxruntime and scikit-learn differ by {difference:.2g}")
    return trained


def _operating_point(risk: Floats, failed: Bools, weights: Floats, settings: Settings) -> float:
    if settings.miss is None:
        side, share = ~failed, 1 - settings.false_alarm
    else:
        side, share = failed, settings.miss
    point = float(np.quantile(risk[side], share, weights=weights[side], method="inverted_cdf"))
    return point if settings.miss is None else float(np.nextafter(point, 0))
