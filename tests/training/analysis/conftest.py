import numpy as np
import polars as pl
import pytest
from scipy.special import expit


@pytest.fixture
def trials():
    """Simulated trials: glasses lower the score; gender only goes with glasses."""
    random = np.random.default_rng(1)
    subject = np.repeat(np.arange(60), 10)
    male = (random.random(60) < 0.5)[subject]
    glasses = random.random(600) < np.where(male, 0.7, 0.1)
    blur = random.uniform(0.5, 3, 600)
    ease = 1.8 - 1.5 * glasses - 0.4 * blur + random.normal(0, 0.5, 60)[subject]
    return pl.DataFrame(
        {
            "subject": [f"person-{n}" for n in subject],
            "gender": np.where(male, "male", "female"),
            "glasses": np.where(glasses, "on", "off"),
            "camera": random.integers(1, 4, 600),
            "blur": blur.round(3),
            "score": (10 + ease + random.normal(0, 0.5, 600)).round(4),
            "rank1": (random.random(600) < expit(ease)) * 1,
        }
    )
