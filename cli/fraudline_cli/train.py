"""`fraudline train`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fraudline_cli import options
from fraudline_cli.console import say, say_bad_rows, showing_progress
from fraudline_cli.releases import say_thresholds

if TYPE_CHECKING:
    from fraudline_training.train import Trained


def train(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Files or folders. By default the workspace's history.", metavar="[FILE]..."
        ),
    ] = None,
    model: Annotated[str, typer.Option(help="The model to fit.")] = "gcn_lgbm",
    until: Annotated[
        str | None, typer.Option(help="Use only rows before this date or time.")
    ] = None,
    schema: options.Schema = None,
    labels: options.Labels = None,
    label_delay: options.LabelDelay = None,
    time_zone: Annotated[
        str | None, typer.Option(help="A new workspace's IANA zone. By default the schema's.")
    ] = None,
    activate: Annotated[
        bool, typer.Option("--activate", help="Replace the active release.")
    ] = False,
    hindsight: options.Hindsight = False,
    seed: options.Seed = 0,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Fit a model, load its rows as history, and export a release."""
    from fraudline_featurestore.kernels.calendar import clock
    from fraudline_featurestore.workspace import Workspace
    from fraudline_training import train as training

    workspace = Workspace(home)
    reading = options.reading(schema, label_delay, time_zone)
    sources = options.sources(files, labels, reading, encoding, sheet)
    with showing_progress() as progress:
        course = training.Course(model, until, seed, activate, hindsight)
        trained = training.train(workspace, sources, course, clock(), progress)
    say_trained(trained)
    say_thresholds(workspace, trained.manifest)
    if trained.material.later_rows:
        say(f"{trained.material.later_rows:,} later rows were not loaded. To add them to history:")
        for paths in [files or [], [labels]] if labels else [files or []]:
            say("  " + shlex.join(["fraudline", "ingest", *map(str, paths), "--home", str(home)]))


def say_trained(trained: Trained) -> None:
    material, targets, fit = trained.material, trained.targets, trained.manifest.training
    say(f"Layout: {material.schema.name}. Time zone: {material.schema.time_zone}.")
    say_bad_rows(material.staged)
    if reported := material.reported:
        say_bad_rows(reported.staged, "labels")
        say(
            f"Labels: {reported.matched:,} matched a transaction, {reported.unmatched:,} unmatched."
        )
    if material.maturity:
        say(
            f"{targets.unlabelled:,} immature rows, younger than {material.maturity.age.days} "
            "days (label_maturity), serve only as context."
        )
    elif targets.unlabelled:
        say(f"{targets.unlabelled:,} rows without a label serve only as context.")
    if trained.label_delay is None:
        say("Features from labels are off: they need a known_time column or --label-delay.")
    else:
        say(f"Labels count as known {trained.label_delay.total_seconds() / 86_400:.3g} days late.")
    sampled = f", sampled to {targets.sampled:,}" * (targets.sampled < targets.labelled)
    say(f"Learned from {targets.labelled:,} rows with {targets.frauds:,} frauds{sampled}.")
    say(
        f"Validation, from {fit.validation_start:%Y-%m-%d} with {fit.validation_frauds:,} frauds: "
        f"average precision {fit.validation_average_precision:.3f}."
    )
    if rival := trained.rival:
        flattered = ", though it was fitted on some of them" * rival.flattered
        say(f"On those rows {rival.release} gets {rival.average_precision:.3f}{flattered}.")
    release = trained.manifest.release
    if trained.active:
        say(f"Release {release} is active.")
    else:
        say(f"Release {release} is not active. To serve it: fraudline activate {release}")
