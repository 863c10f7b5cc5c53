import subprocess
import sys
from pathlib import Path

import polars as pl

STUDY = Path(__file__).parents[3] / "examples" / "configuration_study.py"


def test_the_configuration_study_runs(data, tmp_path):
    """A small run covers the whole factorial, and finds that being trained on helps."""
    command = [sys.executable, STUDY, data / "orl", tmp_path, "--galleries=2", "--train-sets=3"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    table = pl.read_csv(tmp_path / "trials.csv")
    sizes = table.group_by("size", "metric", "dims", "supplement").len()["len"]
    assert sizes.to_list() == [2 * 3 * 120] * 32
    outside, inside = (
        table.group_by("in_training").agg(pl.mean("rank1")).sort("in_training")["rank1"]
    )
    assert 0.4 < outside < inside
    assert "where in_training is yes" in (tmp_path / "report.html").read_text()
    assert "supplement: none → shift" in done.stdout
