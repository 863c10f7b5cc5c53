"""The root command. Subcommands load only when called, so that start-up stays quick."""

import os
from typing import Any, NamedTuple

import click

from sidecar.errors import MatchwatchError
from sidecar.extras import load


class _Entry(NamedTuple):
    package: str
    extra: str | None
    summary: str


_COMMANDS = {
    "train": _Entry("training", "train", "Fit a model on labelled searches."),
    "score": _Entry("sidecar", None, "Print a verdict for each search in a file."),
    "evaluate": _Entry("training", "train", "Measure a model beside the baselines."),
    "run": _Entry("sidecar", None, "Run the sidecar: score events in, alerts out."),
    "replay": _Entry("sidecar", None, "Publish a file as score events."),
    "rematch": _Entry("sidecar", None, "Re-match alerted probes at perturbed eye positions."),
    "convert": _Entry("sidecar", None, "Print any supported file as score events."),
    "retrain": _Entry("training", "train", "Replace a model if a new fit is better."),
    "analyze": _Entry("training", "analysis", "Explain why searches fail."),
    "broker": _Entry("training", "broker", "Start a local Apache Kafka."),
    "demo": _Entry("training", "all", "Show the whole loop, start to finish."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if entry := _COMMANDS.get(cmd_name):
            target = f"{entry.package}.commands.{cmd_name}:command"
            command: click.Command = load(target, entry.extra)
            return command
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, entry.summary) for name, entry in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        # The arrays here are narrow: more BLAS threads only spin.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (MatchwatchError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="matchwatch")
def main() -> None:
    """Predict which of a biometric matcher's answers are wrong."""
