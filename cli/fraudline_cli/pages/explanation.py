"""Writes the account of a decision as a page."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC
from math import exp
from pathlib import Path

from fraudline_cli.pages import explanation_figures as figures
from fraudline_cli.pages.page import drawing, write_page
from fraudline_proto import scoring_pb2 as pb


@dataclass(frozen=True)
class Reason:
    code: str
    log_odds: float
    strongest: pb.Contribution
    """Of its features, the one that pushes furthest in its direction."""


def verdict_of(answer: pb.ScoreResponse) -> str:
    return pb.Decision.Name(answer.decision).removeprefix("DECISION_").lower()


def write_explanation(account: pb.ExplainResponse, path: Path) -> None:
    weights = _weights(account)
    with drawing():
        write_page(
            "explanation.html",
            path,
            account.time_zone,
            account=account,
            verdict=verdict_of(account.record.response),
            method=pb.AttributionMethod.Name(account.method).removeprefix("ATTRIBUTION_METHOD_"),
            base_score=1 / (1 + exp(-account.base_log_odds)),
            reasons=_reasons(account),
            weights=weights,
            timeline=figures.timeline(account, weights),
            graphs=figures.graphs(account),
            utc=UTC,
        )


def _reasons(account: pb.ExplainResponse) -> list[Reason]:
    """From the one that raised the score most to the one that lowered it most."""
    by_code = defaultdict(list)
    for contribution in account.contributions:
        by_code[contribution.reason.code].append(contribution)
    reasons = [
        Reason(code, total, max(members, key=lambda member: member.log_odds * total))
        for code, members in by_code.items()
        if abs(total := sum(member.log_odds for member in members)) >= 0.005
    ]
    return sorted(reasons, key=lambda reason: -reason.log_odds)


def _weights(account: pb.ExplainResponse) -> list[float]:
    """For each event of the timeline: its attention, or its strongest edge into the last."""
    weights = [event.attention for event in account.timeline]
    for edge in account.edges:
        if edge.target == len(weights) - 1:
            weights[edge.source] = max(weights[edge.source], edge.weight)
    return weights
