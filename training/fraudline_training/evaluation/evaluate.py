"""From a labelled file to an evaluation: of models trained for it, or of existing releases."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from fraudline_featurestore.files.schema import Schema
from fraudline_featurestore.files.staging import summary
from fraudline_featurestore.kernels.calendar import as_datetime, micros, parse_time
from fraudline_featurestore.labels import FOREVER
from fraudline_featurestore.offline.timeline import refuse_rows
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.activation import load_release
from fraudline_scoring.lineup import DEFAULT_MODEL, Budgets, read_lineup
from fraudline_training.evaluation import contest
from fraudline_training.evaluation.bootstrap import Ranking, estimate
from fraudline_training.evaluation.entrants import Entrant, sit
from fraudline_training.evaluation.exam import Exam, Labelled
from fraudline_training.evaluation.lines import lines
from fraudline_training.evaluation.metrics import TOP_CARDS, Yardstick, fraud_amount, measure
from fraudline_training.evaluation.results import Evaluation, Period, Result, Split, Tested
from fraudline_training.material import Files, gather
from fraudline_training.train import median_label_delay, prepare

NETWORK_STEPS = 800
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Plan:
    models: Sequence[str] = ()
    """By default every model and baseline."""
    until: str | None = None
    """Where training ends. By default it gets 70% of the labelled rows outside the gap."""
    gap: timedelta | None = None
    """Between training and the test. By default the label delay."""
    network_steps: int | None = None
    small_amount: float | None = None
    """By default the median amount of the test rows."""
    top_cards: int = TOP_CARDS
    seed: int = 0


class _Untouched(Workspace):
    def adopt(self, schema: Schema) -> None:
        """A file that is only tested adds no fields to the workspace."""


def evaluate_models(
    home: Workspace, files: Files, plan: Plan, now: int, progress: Progress
) -> Evaluation:
    """`home` need not exist. Only its settings, schema and budgets are read."""
    names, files = contest.contestants(plan.models), contest.as_read_at(home, files)
    steps = plan.network_steps or home.settings.network_steps or NETWORK_STEPS
    with (
        contest.scratch_workspace(home.settings, steps) as workspace,
        gather(workspace, files, None, now, progress) as (whole, everything),
    ):
        labelled = Labelled(whole, workspace, everything)
        delay, zone = median_label_delay(whole, everything.candidates), everything.schema.time_zone
        gap = (delay or timedelta()) if plan.gap is None else plan.gap
        end = parse_time(plan.until, zone) if plan.until else labelled.training_end(gap)
        advice = "Use a longer file, an earlier --until or a shorter --gap."
        exam = labelled.exam(end + micros(gap), advice)
        with gather(workspace, files, as_datetime(end).isoformat(), now, progress) as (db, earlier):
            lesson = prepare(db, workspace, earlier, plan.seed, progress)
            entrants, failures = contest.hold_contest(names, lesson, exam, plan.seed, now, progress)
        taught = lesson.targets
        period = Period(taught.first_time, taught.last_time, taught.labelled, taught.frauds)
        split = Split(zone, period, taught.validation_start, gap / _DAY, _days(delay), steps)
        progress("Measuring", None)
        return _judge(exam, split, entrants, failures, plan, _budgets(home, DEFAULT_MODEL))


def evaluate_releases(
    home: Workspace, files: Files, names: Sequence[str], plan: Plan, now: int, progress: Progress
) -> Evaluation:
    """Tests the rows after the latest training and a gap. History and the rest are context."""
    workspace, active = _Untouched(home.home), read_lineup(home).models
    zone = workspace.facts.time_zone
    names = list(dict.fromkeys(active[name].active if name in active else name for name in names))
    releases = [load_release(workspace, name) for name in names]
    latest = max(releases, key=lambda release: release.manifest.training.last_time)
    taught, delay = latest.manifest.training, latest.spec.label_delay
    gap = (delay or timedelta()) if plan.gap is None else plan.gap
    with gather(workspace, files, None, now, progress) as (db, material):
        refuse_rows(db, FOREVER, [column for r in releases for column in r.spec.required])
        summary(db, "rows").require_usable(workspace.settings.max_bad_share)
        advice = (
            f"{latest.manifest.release} learned from rows up to {taught.last_time:%Y-%m-%d}: "
            "use a later file or a shorter --gap."
        )
        exam = Labelled(db, workspace, material).exam(micros(taught.last_time + gap) + 1, advice)
        entrants = {n: sit(exam, n, plan.seed, contest.titled(progress, n)) for n in names}
        period = Period(taught.first_time, taught.last_time, taught.targets, taught.frauds)
        split = Split(zone, period, taught.validation_start, gap / _DAY, _days(delay), None)
        progress("Measuring", None)
        return _judge(exam, split, entrants, {}, plan, _budgets(home, latest.manifest.model))


def _judge(
    exam: Exam,
    split: Split,
    entrants: dict[str, Entrant],
    failures: dict[str, str],
    plan: Plan,
    budgets: Budgets,
) -> Evaluation:
    rows = exam.rows
    small_amount = plan.small_amount or float(np.median(abs(rows.amount)).round(2))
    yardstick = Yardstick(small_amount, plan.top_cards, budgets)
    is_small = yardstick.small(rows)
    precisions = {n: Ranking(rows, e.scores).average_precision() for n, e in entrants.items()}
    ranked = sorted(entrants.items(), key=lambda pair: -precisions[pair[0]][0])
    best = ranked[0][0]
    models = {
        name: Result(
            kind=entrant.kind,
            description=entrant.description,
            metrics=measure(rows, entrant.scores, entrant.points, yardstick),
            behind_best=estimate(precisions[best] - precisions[name]),
            validation_average_precision=entrant.validation_average_precision,
            training_cpu_seconds=entrant.training_cpu_seconds,
            lines=lines(rows, entrant.scores, is_small, entrant.curves),
            portrait=entrant.portrait,
        )
        for name, entrant in ranked
    }
    staged = summary(exam.db, "rows")
    tested = Tested(
        period=exam.period,
        days=rows.days,
        cards=int(rows.card.max()) + 1,
        fraud_amount=fraud_amount(rows, rows.is_fraud),
        first_frauds=int(rows.is_first.sum()),
        small_amount=small_amount,
        small_frauds=int(is_small.sum()),
        top_cards=plan.top_cards,
        unlabelled_rows=exam.unlabelled,
    )
    return Evaluation(best, split, tested, staged.bad_rows, plan.seed, failures, models)


def _budgets(home: Workspace, model: str) -> Budgets:
    post = read_lineup(home).models.get(model)
    return post.budgets if post else Budgets()


def _days(span: timedelta | None) -> float | None:
    return None if span is None else span / _DAY
