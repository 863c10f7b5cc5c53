"""`matchwatch run`."""

import click
import structlog

from sidecar.commands.connection import kafka_options
from sidecar.formats import Decoder, format_options
from sidecar.judge import Judge
from sidecar.logs import configure_logs
from sidecar.routing import Router
from sidecar.stream.loop import pump, stop_on_signals
from sidecar.stream.settings import Connection, Subscription, Topics


@click.command("run", context_settings={"auto_envvar_prefix": "MATCHWATCH"})
@click.option("--model", required=True, multiple=True, type=click.Path(), help="File or directory.")
@click.option("--group", default="matchwatch", help="The consumer group.")
@click.option("--verdicts", is_flag=True, help="Publish every verdict as well as the alerts.")
@click.option("--exactly-once", is_flag=True, help="Write and commit in Kafka transactions.")
@format_options
@kafka_options()
def command(
    model: tuple[str, ...],
    group: str,
    verdicts: bool,
    exactly_once: bool,
    decoder: Decoder,
    connection: Connection,
    topics: Topics,
) -> None:
    """Consume score events and publish alerts, until SIGTERM or Ctrl-C.

    Every option is also a variable: --bootstrap-servers is MATCHWATCH_BOOTSTRAP_SERVERS.
    """
    configure_logs()
    stop = stop_on_signals()
    router = Router(Judge.load(*model), topics, decoder, all_verdicts=verdicts)
    log = structlog.get_logger()
    log.info("starting", models=[loaded.id for loaded in router.judge.models], group=group)
    subscription = Subscription(topics.scores, group, router.outputs, exactly_once)
    pump(connection, subscription, router.route, stop)
    log.info("stopped", **router.counts)
