"""Prometheus metrics. A call only leaves a note; they are counted later, off its path."""

import collections
from collections.abc import Sequence
from math import nan
from time import perf_counter

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    start_http_server,
)

from fraudline_featurestore.decisions import Decision
from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.kernels.compiled import SECOND
from fraudline_featurestore.store.opening import open_live, open_snapshots
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring import drift
from fraudline_scoring.live import Answer, Laps
from fraudline_scoring.serving import Serving

_BUCKETS = [unit * 10.0**power for power in range(-4, 1) for unit in (1, 2.5, 5)]
_STAGES = ("state", "model", "commit")
_Commit = tuple[Sequence[Answer], int, tuple[float, ...]]


class Metrics:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._on = workspace, workspace.settings.metrics_port is not None
        self._commits: collections.deque[_Commit] = collections.deque()
        self._calls: collections.deque[float] = collections.deque()
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def gauge(name: str, about: str, *labels: str) -> Gauge:
            return Gauge(f"fraudline_{name}", about, labels, registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"fraudline_{name}", about, labels, registry=registry)

        self._seconds = Histogram(
            "fraudline_stage_seconds",
            "Time by stage",
            ["stage"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self._decisions = counter("decisions", "New answers", "release", "decision")
        self._marked = counter("marked", "New answers that bear a mark", "mark")
        self._errors = counter("errors", "Failed calls and transactions", "code")
        self._errors.labels("RESOURCE_EXHAUSTED")
        self._marked.labels("fallback")
        self._snapshot_age = gauge("snapshot_age_seconds", "Since the published cutoff")
        self._undrained = gauge("undrained_rows", "Committed, and not yet in Parquet")
        self._score_drift = gauge("score_drift", "Population stability index", "release")
        self._feature_drift = gauge("feature_drift", "The same", "release", "feature")
        self._delay = gauge("label_delay_seconds", "Median, of recent frauds")
        self._trained_delay = gauge("trained_label_delay_seconds", "In training", "release")

    def listen(self, worker: int) -> None:
        settings = self._workspace.settings
        if settings.metrics_port is not None:
            try:
                start_http_server(
                    settings.metrics_port + worker, settings.metrics_host, self._registry
                )
            except OSError as error:
                raise WorkspaceError(f"Cannot serve metrics: {error.strerror}.") from None

    def note_commit(self, answers: Sequence[Answer], now: int, start: float, laps: Laps) -> None:
        if self._on:
            end = perf_counter()
            state = laps.written - start - laps.model
            self._commits.append((answers, now, (state, laps.model, end - laps.written)))

    def note_call(self, start: float) -> None:
        if self._on:
            self._calls.append(perf_counter() - start)

    def note_error(self, code: str) -> None:
        if self._on:
            self._errors.labels(code).inc()

    def count(self) -> None:
        call, *stages = (self._seconds.labels(stage) for stage in ("call", *_STAGES))
        while self._calls:
            call.observe(self._calls.popleft())
        tally = collections.Counter[tuple[str, str]]()
        while self._commits:
            answers, now, seconds = self._commits.popleft()
            for stage, spent in zip(stages, seconds, strict=True):
                stage.observe(spent)
            new = {id(a): a for a in answers if isinstance(a, Decision) and a.decided_time == now}
            for decision in new.values():
                tally[decision.release, decision.verdict] += 1
                for mark in decision.marks:
                    self._marked.labels(mark).inc()
        for key, count in tally.items():
            self._decisions.labels(*key).inc(count)

    def survey(self, serving: Serving, now: int) -> None:
        """The gauges that are read from the stores. For a thread of its own."""
        if not self._on:
            return
        with open_snapshots(self._workspace) as snapshots, open_live(self._workspace) as live:
            self._snapshot_age.set((now - snapshots.cutoff()) / SECOND)
            self._undrained.set(live.last_seq() - live.drained_seq())
            self._delay.set(nan if (delay := drift.label_delay(live)) is None else delay)
            releases = [model.release for model in serving.models.values()]
            drifts = [drift.drift(live, release.manifest) for release in releases]
        for gauge in (self._score_drift, self._feature_drift, self._trained_delay):
            gauge.clear()
        for release, moved in zip(releases, drifts, strict=True):
            name = release.manifest.release
            if release.spec.label_delay is not None:
                self._trained_delay.labels(name).set(release.spec.label_delay.total_seconds())
            if moved:
                self._score_drift.labels(name).set(moved.score)
                for feature, index in moved.features.items():
                    self._feature_drift.labels(name, feature).set(index)
