"""Trains every model on a file's earlier rows, in a workspace that is then thrown away."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import process_time

from fraudline_featurestore.errors import FraudlineError, InvalidInputError
from fraudline_featurestore.files.headers import shown
from fraudline_featurestore.files.layouts import choose_schema
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.settings import Settings
from fraudline_featurestore.workspace import Workspace
from fraudline_training import curves
from fraudline_training.evaluation.baselines import BASELINES, sit_baseline
from fraudline_training.evaluation.entrants import Entrant, sit
from fraudline_training.evaluation.exam import Exam
from fraudline_training.export import Lesson, export
from fraudline_training.material import Files
from fraudline_training.train import MODELS

_INHERITED = (
    "snapshot_hours",
    "max_clock_lead",
    "label_maturity",
    "max_bad_share",
    "duckdb_memory",
    "max_genuine_targets",
    "time_scales",
    "graph_window",
    "device",
    "half_precision",
    "network_",
)
"""The settings that shape a training. The others could lead to a deployment's own stores."""


def contestants(asked: Sequence[str]) -> list[str]:
    known = [*MODELS, *BASELINES]
    for name in asked:
        if name not in known:
            raise InvalidInputError(
                f"There is no model {shown(name)}. Choose from: {', '.join(known)}."
            )
    return list(dict.fromkeys(asked)) or known


@contextmanager
def scratch_workspace(settings: Settings, network_steps: int) -> Iterator[Workspace]:
    inherited = {name: value for name, value in settings if name.startswith(_INHERITED)}
    inherited["network_steps"] = network_steps
    with tempfile.TemporaryDirectory(prefix="fraudline-") as home:
        workspace = Workspace(Path(home))
        # Not `Settings(...)`, which would read the environment again.
        workspace.settings = Settings.model_construct(**inherited)
        yield workspace


def as_read_at(home: Workspace, files: Files) -> Files:
    """A file that fits the schema which a workspace remembers need not name it here either."""
    if files.reading.schema or home.is_empty or files.transactions is None:
        return files
    with files.transactions() as reader:
        schema = choose_schema(reader.schema.names, None, stored := home.facts.file_schema)
    if schema != stored:
        return files
    return replace(files, reading=replace(files.reading, schema=stored.to_toml()))


def hold_contest(
    names: Sequence[str], lesson: Lesson, exam: Exam, seed: int, now: int, progress: Progress
) -> tuple[dict[str, Entrant], dict[str, str]]:
    """Those that could be trained, and why each of the others could not."""
    entrants, failures = {}, {}
    for number, name in enumerate(names, 1):
        own = titled(progress, f"{name} ({number} of {len(names)})")
        try:
            if name in BASELINES:
                entrants[name] = sit_baseline(exam, lesson, BASELINES[name], seed, own)
            else:
                entrants[name] = _train_and_sit(name, lesson, exam, seed, now, own)
        except FraudlineError as error:
            failures[name] = str(error)
        except Exception as error:  # One model's fault must not cost the others' results.
            failures[name] = f"{type(error).__name__}: {error}"
    if not entrants:
        causes = "".join(f"\n  {name}: {cause}" for name, cause in failures.items())
        raise InvalidInputError(f"No model could be trained.{causes}")
    return entrants, failures


def titled(progress: Progress, title: str) -> Progress:
    return lambda stage, total: progress(f"{title}: {stage}", total)


def _train_and_sit(
    name: str, lesson: Lesson, exam: Exam, seed: int, now: int, progress: Progress
) -> Entrant:
    start = process_time()
    with curves.recording() as losses:
        fitted, lesson = MODELS[name](lesson, seed, progress)
    progress("Exporting the release", None)
    manifest = export(lesson.workspace, name, fitted, lesson, seed, now)
    seconds = process_time() - start
    return replace(
        sit(exam, manifest.release, seed, progress),
        kind="model",
        description=f"As from fraudline train --model {name}",
        curves=losses,
        training_cpu_seconds=seconds,
    )
