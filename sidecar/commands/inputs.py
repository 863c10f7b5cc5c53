"""The arguments that every file-reading command shares."""

import functools
from collections.abc import Callable
from typing import Any

import click

from sidecar.files import Source

Command = Callable[..., None]


def input_options(*, required: bool = True) -> Callable[[Command], Command]:
    """Give a command FILE... and the options for reading them, as its `source` argument."""

    def decorate(command: Command) -> Command:
        @click.argument("files", nargs=-1, required=required, metavar="FILE...")
        @functools.wraps(command)
        def with_source(files: tuple[str, ...], **options: Any) -> None:
            command(source=Source(files), **options)

        return with_source

    return decorate
