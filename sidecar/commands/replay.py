"""`matchwatch replay`."""

import click
import msgspec

from sidecar.commands.connection import kafka_options
from sidecar.commands.inputs import input_options
from sidecar.reading.files import Source
from sidecar.stream.loop import publish
from sidecar.stream.records import Output
from sidecar.stream.settings import Connection, Topics


@click.command("replay")
@input_options()
@kafka_options()
def command(source: Source, connection: Connection, topics: Topics) -> None:
    """Publish the searches in FILE... as score events, keyed by id."""
    outputs = (
        Output(topics.scores, str(event.id).encode(), msgspec.json.encode(event))
        for event in source.events()
    )
    count = publish(connection, [topics.scores], outputs)
    click.echo(f"Published {count:,} events to {topics.scores}.", err=True)
