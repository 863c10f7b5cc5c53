"""Simulated searches that the shared model has not seen, and their evaluation."""

import pytest

from training.evaluation.evaluate import evaluate
from training.simulation import simulate


@pytest.fixture(scope="session")
def events():
    return list(simulate(1500, seed=7))


@pytest.fixture(scope="session")
def result(events, model):
    return evaluate(events, model, by=["camera", "quality"])
