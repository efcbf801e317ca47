"""`fraudline evaluate`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fraudline_cli import options
from fraudline_cli.console import say, say_table, showing_progress
from fraudline_featurestore.errors import InvalidInputError

if TYPE_CHECKING:
    from fraudline_training.evaluation.results import Evaluation


def evaluate(
    files: options.Files,
    out: Annotated[Path, typer.Option(help="A folder for report.html and metrics.json.")],
    model: Annotated[
        list[str] | None, typer.Option(help="Train only this model or baseline. Repeatable.")
    ] = None,
    release: Annotated[
        list[str] | None,
        typer.Option(help="Train nothing: test this release, or a model's active one. Repeatable."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(help="Train before this date or time. By default on 70%.")
    ] = None,
    gap: Annotated[
        str | None, typer.Option(help="Between training and test. By default the label delay.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=10, help="Each network's optimiser steps. By default 800.")
    ] = None,
    small_amount: Annotated[
        float | None, typer.Option(min=0.01, help="Less is small. By default the median amount.")
    ] = None,
    top_cards: Annotated[int, typer.Option(min=1, help="The k of card precision@k.")] = 100,
    schema: options.Schema = None,
    labels: options.Labels = None,
    label_delay: options.LabelDelay = None,
    time_zone: Annotated[
        str | None, typer.Option(help="The IANA zone. By default the schema's.")
    ] = None,
    seed: options.Seed = 0,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Compare models on a file's later rows, and write a report. No workspace changes."""
    if release and (model or until or steps):
        raise InvalidInputError(
            "--release trains nothing, so it takes no --model, --until or --steps."
        )
    _check_folder(out)

    from fraudline_cli.pages.report import write_report
    from fraudline_featurestore.files.schema import parse_duration
    from fraudline_featurestore.kernels.calendar import clock
    from fraudline_featurestore.workspace import Workspace
    from fraudline_training.evaluation.evaluate import Plan, evaluate_models, evaluate_releases

    reading = options.reading(schema, label_delay, time_zone)
    sources = options.sources(files, labels, reading, encoding, sheet)
    span = None if gap is None else parse_duration(gap)
    plan = Plan(model or (), until, span, steps, small_amount, top_cards, seed)
    with showing_progress() as progress:
        if release:
            found = evaluate_releases(Workspace(home), sources, release, plan, clock(), progress)
        else:
            found = evaluate_models(Workspace(home), sources, plan, clock(), progress)
        progress("Drawing the report", None)
        write_report(found, ", ".join(file.name for file in files), out)
    _say_evaluation(found)
    say(f"The report is {out / 'report.html'}, and its figures are in {out / 'metrics.json'}.")


def _check_folder(out: Path) -> None:
    """Before the long work."""
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InvalidInputError(f"--out {out}: {nearest} is not a folder that can be written to.")


def _say_evaluation(found: Evaluation) -> None:
    from fraudline_cli.pages.findings import findings

    say("\n".join(findings(found)))
    say_table(
        ["Model", "AP", "95% interval", "AUC", "F1", "Flagged"],
        (
            [
                name,
                f"{(precision := result.metrics.average_precision).value:.3f}",
                f"{precision.low:.3f} to {precision.high:.3f}",
                f"{result.metrics.auc:.4f}",
                f"{result.metrics.best_f1.f1:.3f}",
                f"{result.metrics.review.recall:.1%}",
            ]
            for name, result in found.models.items()
        ),
    )
    for name, cause in found.failures.items():
        say(f"{name} could not be trained. {cause}")
    if found.bad_rows:
        say(f"{found.bad_rows:,} rows could not be read, and were left out.")
