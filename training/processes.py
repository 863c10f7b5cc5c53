"""Real `matchwatch` processes, for the demo, the tests and the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from sidecar.errors import StreamError
from sidecar.stream.settings import Connection

MATCHWATCH = (sys.executable, "-m", "matchwatch")


@contextmanager
def running(arguments: Sequence[object], log: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `matchwatch ARGUMENTS` with its output in `log`, and stop it with SIGTERM."""
    with (
        log.open("ab") as file,
        subprocess.Popen([*MATCHWATCH, *map(str, arguments)], stdout=file, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            except subprocess.TimeoutExpired:
                process.kill()


def wait_until_committed(
    connection: Connection, group: str, topic: str, timeout: float = 120
) -> None:
    """Wait until a group has committed all that is now on a topic."""
    servers, deadline = connection.bootstrap_servers, time.monotonic() + timeout
    with (
        KafkaConsumer(bootstrap_servers=servers) as consumer,
        closing(KafkaAdminClient(bootstrap_servers=servers)) as admin,
    ):
        partitions = [TopicPartition(topic, p) for p in consumer.partitions_for_topic(topic)]
        ends = {p: end for p, end in consumer.end_offsets(partitions).items() if end}
        while time.monotonic() < deadline:
            try:
                done = admin.list_group_offsets(group)[group]
            except KafkaError:  # the group's coordinator is still loading
                done = {}
            if all(p in done and done[p].offset >= end for p, end in ends.items()):
                return
            time.sleep(0.1)
    raise StreamError(f"the group {group} did not finish {topic} within {timeout:.0f} seconds")
