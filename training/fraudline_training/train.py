"""From a file, or from the workspace's own history, to a release that is ready to serve."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.feast_repo.repository import apply_repository
from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.keys import ENTITIES
from fraudline_featurestore.offline.ingest import ingest_reports, ingest_rows
from fraudline_featurestore.offline.refresh import refresh
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.sql import Database, one_row
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.manifest import Manifest
from fraudline_scoring.activation import activate
from fraudline_scoring.lineup import DEFAULT_MODEL, HINDSIGHT_MODEL, read_lineup
from fraudline_scoring.refresh import ENGINE
from fraudline_training import gcn_lgbm
from fraudline_training.dgnn import fit as dgnn
from fraudline_training.embeddings import with_embeddings
from fraudline_training.examples import collect_examples
from fraudline_training.export import Lesson, export
from fraudline_training.fitted import Fitted
from fraudline_training.gtct import fit as gtct
from fraudline_training.material import Files, Material, gather
from fraudline_training.norms import learn_inputs, typical_values
from fraudline_training.rival import Rival, measure_rival
from fraudline_training.targets import Targets, choose_targets


def _gcn_lgbm(lesson: Lesson, seed: int, progress: Progress) -> tuple[Fitted, Lesson]:
    if lesson.workspace.settings.graph_embeddings:
        lesson = with_embeddings(lesson, progress)
    return gcn_lgbm.fit(lesson.examples, lesson.encoder, seed, progress), lesson


MODELS: dict[str, Callable[[Lesson, int, Progress], tuple[Fitted, Lesson]]] = {
    "gcn_lgbm": _gcn_lgbm,
    "gtct": gtct.fit,
    "dgnn": dgnn.fit,
}
"""A model may extend the inputs, so each also returns the lesson as its release takes it."""


@dataclass(frozen=True)
class Course:
    model: str = DEFAULT_MODEL
    until: str | None = None
    """An ISO date or time; in the workspace's zone if it has none. Only earlier rows are used."""
    seed: int = 0
    activate: bool = False
    """A model's first release is activated anyway."""
    hindsight: bool = False
    """Fit `gcn_lgbm` on a graph that looks forward too, as the model `HINDSIGHT_MODEL`."""


@dataclass(frozen=True)
class Trained:
    manifest: Manifest
    material: Material
    targets: Targets
    label_delay: timedelta | None
    rival: Rival | None
    active: bool


def train(
    workspace: Workspace, files: Files, course: Course, now: int, progress: Progress
) -> Trained:
    """History and the lineup change only once the model is fitted."""
    if course.model not in MODELS:
        raise InvalidInputError(
            f"There is no model {course.model!r}. Choose from: {', '.join(MODELS)}."
        )
    if course.hindsight and course.model != DEFAULT_MODEL:
        raise InvalidInputError(f"Only {DEFAULT_MODEL} can be trained in hindsight.")
    model = HINDSIGHT_MODEL if course.hindsight else course.model
    with gather(workspace, files, course.until, now, progress) as (db, material):
        lesson = prepare(db, workspace, material, course.seed, progress, course.hindsight)
        fitted, lesson = MODELS[course.model](lesson, course.seed, progress)
        rival = measure_rival(lesson, model, progress)
        _load(db, workspace, material, now, progress)
    progress("Exporting the release", None)
    manifest = export(workspace, model, fitted, lesson, course.seed, now)
    if active := course.activate or model not in read_lineup(workspace).models:
        activate(workspace, manifest.release, now)
    delay = lesson.encoder.spec.label_delay
    return Trained(manifest, material, lesson.targets, delay, rival, active)


def prepare(
    db: Database,
    workspace: Workspace,
    material: Material,
    seed: int,
    progress: Progress,
    hindsight: bool = False,
) -> Lesson:
    most = workspace.settings.max_genuine_targets
    targets = choose_targets(db, material.candidates, material.maturity, most, seed)
    return lesson_of(db, workspace, material, targets, progress, hindsight)


def lesson_of(
    db: Database,
    workspace: Workspace,
    material: Material,
    targets: Targets,
    progress: Progress,
    hindsight: bool = False,
) -> Lesson:
    """For whatever the table `targets` holds."""
    settings, fields, rows = workspace.settings, material.schema.fields, material.candidates
    delay = median_label_delay(db, rows)
    spec = learn_inputs(db, rows, fields, delay, settings.time_scales)
    encoder = Encoder(spec.model_copy(update={"hindsight": hindsight}))
    advance = progress("Replaying history", targets.sampled)
    examples = collect_examples(db, workspace.calendar, fields, delay, advance, hindsight)
    return Lesson(targets, examples, encoder, typical_values(db, fields), workspace, db)


def median_label_delay(db: Database, candidates: str) -> timedelta | None:
    """How long the median fraud took to become known, if any has a known time."""
    (delay,) = one_row(
        db,
        f"""SELECT median(greatest(0, epoch_us(known_time) - epoch_us(event_time)))
        FROM ({candidates}) JOIN verdicts USING (transaction_id)
        WHERE is_fraud AND known_time IS NOT NULL""",
    )
    return None if delay is None else timedelta(microseconds=delay)


def _load(
    db: Database, workspace: Workspace, material: Material, now: int, progress: Progress
) -> None:
    """Makes the rows history, and takes the snapshots that the release will read."""
    workspace.remember(material.schema)
    apply_repository(workspace, ENGINE)
    ingest_rows(db, workspace, now, progress)
    ingest_reports(db, workspace, now)
    progress("Taking snapshots", None)
    for entity in ENTITIES:
        refresh(workspace, entity, material.snapshots_until, now)
