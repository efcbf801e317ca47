"""`fraudline backfill`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fraudline_cli import options, remote
from fraudline_cli.console import say, showing_progress
from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.progress import Advance, Progress

if TYPE_CHECKING:
    import pyarrow as pa

    from fraudline_client import BackfillSummary
    from fraudline_featurestore.offline.intake import Reading
    from fraudline_scoring.backfill import Backfilled


@dataclass(frozen=True)
class _Job:
    reader: pa.RecordBatchReader
    reading: Reading
    model: str
    reasons: bool
    out: Path
    progress: Progress


def backfill(
    files: options.Files,
    out: Annotated[Path, typer.Option(help="A .parquet, .csv, .tsv or .jsonl file to write.")],
    target: remote.Target = None,
    ray: Annotated[
        str | None, typer.Option(help="Score on this Ray cluster: an address, auto or local.")
    ] = None,
    tls_ca: remote.TlsCa = None,
    tls_cert: remote.TlsCert = None,
    tls_key: remote.TlsKey = None,
    model: options.Model = None,
    hindsight: options.Hindsight = False,
    reasons: Annotated[bool, typer.Option("--reasons", help="Add each alert's reasons.")] = False,
    schema: options.Schema = None,
    label_delay: options.LabelDelay = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Score a file point-in-time. No live state changes."""
    from fraudline_featurestore.files.output import check_output
    from fraudline_featurestore.files.sources import open_files
    from fraudline_scoring.lineup import HINDSIGHT_MODEL

    check_output(out)
    if out.resolve() in (file.resolve() for file in files):
        raise InvalidInputError(f"--out {out} would replace an input file.")
    if ray and target:
        raise InvalidInputError("Choose one of --ray and --target.")
    if hindsight and model:
        raise InvalidInputError("--hindsight names a model itself. Leave out --model.")
    model = HINDSIGHT_MODEL if hindsight else model
    reading, pems = options.reading(schema, label_delay), remote.pems(tls_ca, tls_cert, tls_key)
    with (
        open_files(files, encoding=encoding, sheet=sheet) as reader,
        showing_progress() as progress,
    ):
        job = _Job(reader, reading, model or "", reasons, out, progress)
        done = _through_gateway(job, target, pems) if target else _in_process(job, home, ray)
    say(
        f"Scored {done.rows - done.failed_rows:,} of {done.rows:,} rows "
        f"with {done.release} into {out}."
    )
    if done.failed_rows:
        say(f"{done.failed_rows:,} rows have no score; the column `error` says why.")
    flatter = ", so their scores flatter it" * bool(done.trained_rows)
    say(f"The release was trained on {done.trained_rows:,} of these rows{flatter}.")
    if done.rows and done.failed_rows == done.rows:
        with open_files([out]) as written:
            cause = written.read_next_batch()["error"][0]
        raise InvalidInputError(f"No row could be scored. The first: {cause}")


def _in_process(job: _Job, home: Path, ray: str | None) -> Backfilled:
    from fraudline_featurestore.files.output import write_scores
    from fraudline_featurestore.kernels.calendar import clock
    from fraudline_featurestore.workspace import Workspace
    from fraudline_scoring import backfill as scoring
    from fraudline_scoring.serving import Serving

    workspace = Workspace(home)
    model = Serving.load(workspace).model(job.model)
    with scoring.backfill(
        workspace,
        model,
        job.reader,
        clock(),
        reading=job.reading,
        reasons=job.reasons,
        progress=job.progress,
        ray=ray,
    ) as done:
        write_scores(done.batches, job.out)
    return done


def _through_gateway(job: _Job, target: str, pems: remote.Pems) -> BackfillSummary:
    from fraudline_featurestore.files.output import write_scores

    summaries: list[BackfillSummary] = []
    stages: dict[str, tuple[int, Advance]] = {}

    def on_progress(stage: str, done: int, total: int) -> None:
        before, advance = stages.get(stage) or (0, job.progress(stage, total or None))
        advance(done - before)
        stages[stage] = done, advance

    with remote.connected(target, pems) as client:
        batches = client.backfill_batches(
            job.reader,
            model=job.model,
            schema=job.reading.schema or "",
            label_delay=job.reading.label_delay,
            reasons=job.reasons,
            on_progress=on_progress,
            on_summary=summaries.append,
        )
        write_scores(batches, job.out)
    return summaries[0]
