"""`matchwatch train`."""

from typing import Any

import click

from sidecar.card import Settings
from sidecar.commands.inputs import input_options
from sidecar.files import Source, read_labels
from training.predictor import features
from training.predictor.train import fit
from training.searches import collect, with_labels


@click.command("train")
@input_options()
@click.option("--out", required=True, metavar="MODEL", help="The .onnx file to write.")
@click.option("--labels", metavar="FILE", help="Truths by search id.")
@click.option("--matcher", help="Use this matcher's searches, and those that name none.")
@click.option("--distance", is_flag=True, help="Lower scores are better.")
@click.option("--match-threshold", type=float, help="The answer is nobody short of this score.")
@click.option("--rank", default=1, help="The answer is the first N subjects.")
@click.option("--false-alarm", type=float, help="Share of right answers alerted.  [default: 0.05]")
@click.option("--miss", type=float, help="Share of wrong answers missed, instead.")
@click.option("--feature", "features", multiple=True, help=f"Repeat to fuse: {features.SYNTAX}.")
@click.option("--kernel", type=click.Choice(["auto", "linear", "rbf"]), default="auto")
@click.option("--covariate", "covariates", multiple=True, help="A numeric covariate to use too.")
@click.option("--perturbed", is_flag=True, help="Take each subject's best over perturbations.")
def command(
    source: Source, out: str, labels: str | None, matcher: str | None, **options: Any
) -> None:
    """Fit, validate and export a model. Unlabelled searches feed the gallery memory."""
    if options["false_alarm"] is not None and options["miss"] is not None:
        raise click.UsageError("give --false-alarm or --miss, not both")
    settings = features.widen(Settings(**{k: v for k, v in options.items() if v is not None}))
    events = source.events()
    if matcher:
        events = (event for event in events if event.matcher in (matcher, None))
    if labels:
        events = with_labels(events, read_labels(labels))
    click.echo("Reading", err=True)
    searches = collect(events, settings, matcher)
    trained = fit(searches, settings, lambda step: click.echo(step, err=True))
    trained.save(out)

    card, figures = trained.card, trained.card.validation
    summary = {
        "Model": f"{out} ({trained.model().id}), {card.recipe}",
        "Searches": f"{figures.searches:,} labelled, {(~searches.labelled).sum():,} unlabelled, "
        f"{searches.surface.failed.sum():,} failed searches left out",
        "Failures": f"{figures.failures:,} ({figures.failures / figures.searches:.1%})",
        "Alerts": f"when p_failure is over {card.operating_point:.4f}",
        "False alarms": f"{figures.false_alarm_rate:.1%} of right answers, out of fold",
        "Missed": f"{figures.miss_rate:.1%} of failures, out of fold",
        "FPROC area": f"{figures.area:.4f} (lower is better)",
    }
    for name, text in summary.items():
        click.echo(f"{name:<14}{text}")
