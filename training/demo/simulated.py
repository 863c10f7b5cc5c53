"""The main job on a simulated matcher."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from sidecar.card import Settings
from sidecar.stream.loop import publish, scan
from sidecar.stream.records import Output
from sidecar.stream.settings import Topics
from training.broker.local import LocalBroker
from training.predictor.train import train
from training.processes import running, wait_until_committed
from training.searches import collect, failures
from training.simulation import MATCH_THRESHOLD, simulate


def run_demo(seed: int, say: Callable[[str], None]) -> dict[str, Any]:
    """Train, stream other searches through a real broker and sidecar, and count the alerts."""
    settings, topics = Settings(match_threshold=MATCH_THRESHOLD), Topics()
    live = list(simulate(2000, 2 * seed + 1))
    say("Starting Apache Kafka (the first run downloads it)")
    with TemporaryDirectory() as scratch, LocalBroker(Path(scratch)) as broker:
        say("Training on 4,000 simulated searches")
        model, connection = Path(scratch, "model.onnx"), broker.connection
        train(simulate(4000, 2 * seed), settings).save(model)
        say("Streaming 2,000 other searches through the sidecar")
        command = ["run", "--model", model, "--bootstrap-servers", connection.bootstrap_servers]
        with running(command, Path(scratch, "sidecar.log")):
            records = (Output(topics.scores, None, msgspec.json.encode(e)) for e in live)
            publish(connection, [topics.scores], records)
            wait_until_committed(connection, "matchwatch", topics.scores)
        alerts = [msgspec.json.decode(r.value) for r in scan(connection, topics.alerts)]
    failed = failures(collect(live, settings), settings)
    wrong = {event.id for event, fails in zip(live, failed, strict=True) if fails}
    return {
        "searches": len(live),
        "failures": len(wrong),
        "alerts": len(alerts),
        "caught": sum(alert["id"] in wrong for alert in alerts),
        "examples": alerts[:3],
    }
