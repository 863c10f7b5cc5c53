"""`matchwatch demo`."""

import json

import click

from training.demo.simulated import run_demo


@click.command("demo")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def command(seed: int, as_json: bool) -> None:
    """Train on a simulated matcher and stream its searches through a real broker and sidecar."""
    result = run_demo(seed, lambda step: click.echo(step, err=True))
    if as_json:
        click.echo(json.dumps(result))
        return
    for alert in result["examples"]:
        click.echo(json.dumps(alert))
    click.echo(
        "Of {searches:,} simulated searches, {alerts:,} alerts caught {caught:,} of "
        "{failures:,} failures.".format(**result)
    )
