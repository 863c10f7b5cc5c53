"""A simulated matcher's searches, their re-matches, and the two models trained on them."""

from types import SimpleNamespace

import pytest

from sidecar.card import Settings
from sidecar.rematch import patterns
from sidecar.rematch.matcher import candidates
from sidecar.rematch.worker import rematch_all
from training.matchers.simulated import MATCH_THRESHOLD, SimulatedMatcher
from training.predictor.train import train
from training.rematch.train import train_rematch


@pytest.fixture(scope="session")
def simulated():
    """Make first passes and their re-matches, in this process."""
    matcher, pattern = SimulatedMatcher(), patterns.named("scatter")
    direct = SimpleNamespace(name=None, search=lambda p, eyes, _: candidates(matcher, p, eyes, 10))

    def make(count, seed, eye_error=0.06):
        events = list(matcher.first_passes(count, seed, eye_error))
        return events, list(rematch_all(events, direct, pattern, {}))

    return make


@pytest.fixture(scope="session")
def loop(simulated, tmp_path_factory):
    """Both models, saved in `directory`, with their training data and some other searches."""
    features = ("deltas:1:10", "top")
    settings = Settings(match_threshold=MATCH_THRESHOLD, features=features, kernel="linear")
    (events, rematches), (live, live_rematches) = simulated(1500, 0), simulated(1000, 1)
    first, (second, outcome) = train(events, settings), train_rematch(rematches, settings)
    directory = tmp_path_factory.mktemp("models")
    first.save(directory / "first.onnx")
    second.save(directory / "rematch.onnx")
    return SimpleNamespace(**locals())
