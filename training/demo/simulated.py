"""The demo's searches from a simulated matcher."""

from sidecar.card import Settings
from training.demo.scenario import Fold, Scenario
from training.matchers.simulated import MATCH_THRESHOLD, SimulatedMatcher


def simulated(seed: int, eye_error: float) -> Scenario:
    """Other searches of the same gallery to learn from and to stream."""
    matcher = SimulatedMatcher()
    training = list(matcher.first_passes(2000, 2 * seed, eye_error))
    live = list(matcher.first_passes(1000, 2 * seed + 1, eye_error))
    fold = Fold(Settings(match_threshold=MATCH_THRESHOLD), training, live)
    return Scenario("a simulated matcher", "training.matchers.simulated:SimulatedMatcher", [fold])
