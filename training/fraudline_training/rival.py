"""How the active release does on a new release's validation period."""

from dataclasses import dataclass

from sklearn.metrics import average_precision_score

from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.progress import Progress, silent
from fraudline_scoring.lineup import read_lineup
from fraudline_scoring.release import Release
from fraudline_scoring.replayed import score_targets
from fraudline_scoring.serving import Model
from fraudline_training.export import Lesson


@dataclass(frozen=True)
class Rival:
    release: str
    average_precision: float
    flattered: bool
    """It was fitted on some of these rows."""


def measure_rival(lesson: Lesson, model: str, progress: Progress) -> Rival | None:
    """Leaves only the validation rows in `targets`. None if no release of the model can serve."""
    workspace, db = lesson.workspace, lesson.db
    if (post := read_lineup(workspace).models.get(model)) is None:
        return None
    try:
        release = Release(workspace, post.active)
    except WorkspaceError:
        return None
    progress(f"Comparing with {post.active}", None)
    db.execute("DELETE FROM targets WHERE NOT validation")
    score_targets(db, workspace, Model.of(release, post.budgets), silent)
    rows = db.execute("FROM targets JOIN scores USING (seq)").fetchnumpy()
    precision = average_precision_score(
        rows["is_fraud"], rows["score"], sample_weight=rows["weight"]
    )
    flattered = release.manifest.training.validation_start > lesson.targets.validation_start
    return Rival(post.active, precision, flattered)
