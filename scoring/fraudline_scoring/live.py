"""Scores transactions as they arrive, and stores each answer with its new state first."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from math import inf
from operator import attrgetter
from time import perf_counter
from typing import TYPE_CHECKING

import msgspec

from fraudline_featurestore import decisions
from fraudline_featurestore.decisions import VERDICTS, Decision, Note
from fraudline_featurestore.errors import (
    AlreadyExistsError,
    FraudlineError,
    InvalidInputError,
    NotFoundError,
)
from fraudline_featurestore.events import Extras, pack_events
from fraudline_featurestore.labels import Label
from fraudline_featurestore.offline.timeline import OTHER_CONTENT
from fraudline_featurestore.store.live import Entry, Kind, Known
from fraudline_featurestore.store.opening import open_live, open_snapshots
from fraudline_featurestore.store.reports import Outcome, commit_labels
from fraudline_featurestore.store.views import Arrival
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.door import Admitted
from fraudline_scoring.release import Thresholds
from fraudline_scoring.serving import Model

if TYPE_CHECKING:
    from fraudline_scoring.remote import Remote

Answer = Decision | FraudlineError

_REHEARSALS = 4
"""TorchScript optimises a module during its first calls."""
_CORE = attrgetter("card", "merchant", "time", "amount", "category")
_NO_ANSWER = "was ingested without a score, or was answered longer ago than the retry window"


class Request(msgspec.Struct, frozen=True):
    admitted: Admitted
    model: Model
    deadline: float = inf
    """By `perf_counter`."""


class Laps(msgspec.Struct):
    """Of the latest commit: seconds in the model, and the `perf_counter` before the sync."""

    model: float = 0.0
    written: float = 0.0


class LiveScorer:
    """For one thread at a time."""

    def __init__(self, workspace: Workspace, remote: Remote | None = None) -> None:
        self._calendar, self.remote = workspace.calendar, remote
        self.live = open_live(workspace)
        self.snapshots = open_snapshots(workspace)
        self.laps = Laps()

    def close(self) -> None:
        self.live.close()
        self.snapshots.close()

    def score(self, requests: Sequence[Request], now: int) -> list[Answer]:
        """Equal to scoring each alone, in order, but with one commit. A bad one changes nothing."""

        def answer() -> list[Answer]:
            self.laps.model = 0.0
            answers = self._answer(requests, now)
            self.laps.written = perf_counter()
            return answers

        return self.live.atomically(answer)

    def rehearse(self, request: Request, now: int) -> None:
        """Takes a request along the whole path of an alert, in the process, and keeps nothing."""
        alerting = replace(request.model, thresholds=Thresholds(0, 0))
        for _ in range(_REHEARSALS):
            with self.live.writing(keep=False):
                self._decide(alerting, [(msgspec.structs.replace(request, deadline=0), ())], now)

    def _answer(self, requests: Sequence[Request], now: int) -> list[Answer]:
        events = [request.admitted.event for request in requests]
        self.live.prefetch(events)
        ids = [event.transaction_id for event in events]
        first: dict[str, Answer] = {}
        new: dict[str, tuple[Request, tuple[Note, ...]]] = {}
        refused: dict[int, Answer] = {}
        for row, (id_, request, known) in enumerate(
            zip(ids, requests, self.live.known(ids), strict=True)
        ):
            if known:
                first[id_] = self._stored(known) or AlreadyExistsError(
                    f"transaction_id {_NO_ANSWER}"
                )
            elif id_ not in new:
                try:
                    new[id_] = request, request.model.expectations.check(request.admitted.event)
                except InvalidInputError as error:
                    refused[row] = error
        for model, run in groupby(new.values(), lambda entry: entry[0].model):
            for decision in self._decide(model, list(run), now):
                first[decision.event.transaction_id] = decision
        return [
            refused.get(row) or _if_same(first[id_], request.admitted)
            for row, (id_, request) in enumerate(zip(ids, requests, strict=True))
        ]

    def report(self, labels: Sequence[Label], now: int) -> list[Outcome]:
        return self.live.atomically(lambda: commit_labels(self.live, labels, now))

    def decision(self, transaction_id: str) -> Decision:
        (known,) = self.live.known([transaction_id])
        if known is None:
            raise NotFoundError("transaction_id is not known")
        if (decision := self._stored(known)) is None:
            raise NotFoundError(f"transaction_id {_NO_ANSWER}")
        return decision

    def _stored(self, known: Known) -> Decision | None:
        payload = self.live.decision(known.seq)
        return decisions.decode(payload) if payload else None

    def _decide(
        self, model: Model, run: list[tuple[Request, tuple[Note, ...]]], now: int
    ) -> list[Decision]:
        release, thresholds = model.release, model.thresholds
        events = [request.admitted.event for request, _ in run]
        arrival = Arrival(self.live, self._calendar, [e.card for e in events], pack_events(events))
        frame, soundness = arrival.record_and_frame(
            self.snapshots,
            Extras.of_events(events, release.spec.fields),
            release.encoder.label_delay,
            release.outlook,
        )
        start = perf_counter()
        if self.remote:
            deadline = min(request.deadline for request, _ in run)
            scores, features, fallback = self.remote.score(release, frame, deadline)
        else:
            (scores, features), fallback = release.score(frame), False
        verdicts = thresholds.verdicts(scores)
        reasons = release.reasons(features, verdicts)
        self.laps.model += perf_counter() - start
        columns = [column.tolist() for column in (scores, verdicts, *soundness)]
        decided = []
        for row, (score, verdict, snapshot_time, stale, partial) in enumerate(
            zip(*columns, strict=True)
        ):
            admitted, warnings = run[row][0].admitted, run[row][1]
            decision = Decision(
                event=admitted.event,
                digest=admitted.digest,
                score=score,
                verdict=VERDICTS[verdict],
                reasons=reasons.get(row, ()),
                warnings=admitted.warnings + warnings,
                model=release.manifest.model,
                release=release.manifest.release,
                review_threshold=thresholds.review,
                decline_threshold=thresholds.decline,
                snapshot_time=snapshot_time,
                stale=stale,
                partial_context=partial,
                fallback=fallback,
                decided_time=now,
                features=features[row].tobytes(),
            )
            decided.append(decision)
        self._journal(decided, now)
        return decided

    def _journal(self, decided: list[Decision], now: int) -> None:
        ids, entries = [], []
        for seq, decision in enumerate(decided, self.live.last_seq() + 1):
            e = decision.event
            ids.append((e.transaction_id, seq, e.card, e.merchant, e.time, e.amount))
            entries.append(Entry(seq, Kind.DECISION, now, decisions.encode(decision)))
        self.live.add_ids(ids)
        self.live.append(entries)


def _if_same(first: Answer, admitted: Admitted) -> Answer:
    """The first answer to an id, if this is the transaction that it was given to."""
    if isinstance(first, Decision) and first.event is not admitted.event:
        was, sent = first.event, admitted.event
        if first.digest != admitted.digest or _CORE(was) != _CORE(sent):
            return AlreadyExistsError(OTHER_CONTENT)
    return first
