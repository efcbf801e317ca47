"""An evaluation in plain words, for the top of the report and for the terminal."""

from fraudline_cli.pages.page import budget, daily, percent
from fraudline_training.evaluation.results import Evaluation

_FEW_FRAUDS = 50
_OVER_BUDGET = 2


def chosen(found: Evaluation) -> str:
    """The best of those that can be served, if there is any."""
    servable = (n for n, result in found.models.items() if result.kind in ("model", "release"))
    return next(servable, found.best)


def findings(found: Evaluation) -> list[str]:
    """The first is the headline."""
    name, tested = chosen(found), found.tested
    review, frauds = found.models[name].metrics.review, tested.period.frauds
    if len(found.models) == 1:
        subject = name
    else:
        subject = f"{name} is the best model{' that can be served' * (name != found.best)}. It"
    money = f"{review.amount_stopped:,.0f} of their {tested.fraud_amount:,.0f} in money"
    said = [
        f"{subject} flags {review.true_positives:,} of {frauds:,} frauds "
        f"({percent(review.recall)}) and stops {money}, "
        f"for {daily(review.false_alerts_a_day)} false alerts a day.",
        _declines(found, name),
        *_rivals(found, name),
    ]
    if review.budget and review.false_positive_rate > _OVER_BUDGET * review.budget:
        said.append(
            f"Its review threshold was set for {budget(review.budget)} false positives and gave "
            f"{percent(review.false_positive_rate, 2)}: the test differs from validation."
        )
    said += [
        f"{other} reads later transactions too, so it is for review and cannot Score."
        for other, result in found.models.items()
        if result.kind == "hindsight"
    ]
    if frauds < _FEW_FRAUDS:
        said.append(f"With only {frauds} test frauds, go by the intervals more than the figures.")
    return said


def _declines(found: Evaluation, name: str) -> str:
    decline = found.models[name].metrics.decline
    return (
        f"It declines {decline.true_positives:,} of those frauds outright, along with "
        f"{daily(decline.false_alerts_a_day)} genuine transactions a day. The rest go to review."
    )


def _rivals(found: Evaluation, name: str) -> list[str]:
    others = {n: result for n, result in found.models.items() if n != found.best}
    level = [n for n, result in others.items() if result.behind_best.low <= 0]
    if name != found.best:
        behind = found.models[name].behind_best.value
        doubt = "which is within chance" if name in level else "which is more than chance"
        return [f"{found.best} leads it by {behind:.3f} in average precision, {doubt}."]
    if level:
        return [f"This test cannot tell it from {', '.join(level)}: its lead is within chance."]
    return ["Its lead over every other model is more than chance."] * bool(others)
