"""The options that every command which touches Kafka shares."""

import functools
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from sidecar.stream.settings import Connection, Topics

Command = Callable[..., None]


def kafka_options(*, required: bool = True) -> Callable[[Command], Command]:
    """Give a command its `connection` (None if optional and not asked for) and `topics`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_connection(bootstrap_servers: str | None, client: str, **options: Any) -> None:
            topics = Topics(**{f.name: options.pop(f"{f.name}_topic") for f in fields(Topics)})
            timeout = options.pop("connect_timeout")
            connection = (
                Connection(bootstrap_servers, client=client, connect_timeout=timeout)
                if bootstrap_servers
                else None
            )
            command(connection=connection, topics=topics, **options)

        for add in reversed(
            [
                _option("bootstrap-servers", required=required, metavar="HOST:PORT"),
                _option("client", type=click.Choice(["kafka-python"]), default="kafka-python"),
                _option("connect-timeout", default=Connection.connect_timeout, metavar="SECONDS"),
                *(
                    _option(f"{topic.name.replace('_', '-')}-topic", default=topic.default)
                    for topic in fields(Topics)
                ),
            ]
        ):
            add(with_connection)
        return with_connection

    return decorate


def _option(name: str, **attributes: Any) -> Callable[[Command], Command]:
    variable = f"MATCHWATCH_{name.upper().replace('-', '_')}"
    return click.option(f"--{name}", envvar=variable, **attributes)
