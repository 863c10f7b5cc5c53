"""Real searches in, failure alerts out, through a real broker."""

import json
import subprocess
import zlib

from tests.conftest import matchwatch, program, write_events


def test_the_sidecar_publishes_exactly_the_alerts_that_score_gives(data, stream, tmp_path):
    """Trained on four folds of real scores and fed the fifth, as kcat reads the topic."""
    folds = {True: [], False: []}
    for line in (data / "scores/lfw_degraded.jsonl").read_text().splitlines():
        event = json.loads(line)
        folds[zlib.crc32((event["truth"] or event["id"]).encode()) % 5 == 0].append(event)
    seen = write_events(tmp_path / "seen.jsonl", folds[False])
    held = write_events(tmp_path / "held.jsonl", folds[True])
    model = tmp_path / "model.onnx"
    matchwatch("train", seen, "--distance", "--out", model)
    verdicts = matchwatch("score", held, "--model", model).stdout.splitlines()
    expected = [line for line in verdicts if json.loads(line)["action"] != "accept"]

    matchwatch("replay", held, *stream.options)
    with stream.sidecar(model) as sidecar:
        stream.wait()

    servers = stream.connection.bootstrap_servers
    kcat = [program("kcat"), "-C", "-e", "-q", "-b", servers, "-t", stream.topics.alerts]
    published = subprocess.check_output(kcat, text=True).splitlines()
    assert sidecar.returncode == 0
    assert 50 < len(expected) < len(verdicts) / 2
    assert sorted(published) == sorted(expected)
