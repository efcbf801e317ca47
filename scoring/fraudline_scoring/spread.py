"""Scores a backfill's rows across a Ray cluster, each task taking some of the cards.

Every node needs Fraudline installed and the workspace mounted at the same path.
"""

import logging
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import ModuleType

from fraudline_featurestore.errors import FraudlineError, InvalidInputError
from fraudline_featurestore.progress import Progress, silent
from fraudline_featurestore.sql import Database, literal, one_row, scratch_database
from fraudline_featurestore.store.history import read_parts
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.lineup import Budgets
from fraudline_scoring.release import Release
from fraudline_scoring.replayed import score_targets
from fraudline_scoring.serving import Model

_SHARED = {"timeline": "*", "verdicts": "*", "transactions": "seq, event_time"}


def score_on_ray(
    address: str,
    db: Database,
    workspace: Workspace,
    model: Model,
    progress: Progress,
    *,
    reasons: bool = False,
) -> None:
    """As `score_targets`. The address `local` starts a Ray for the while, on loopback."""
    with (
        tempfile.TemporaryDirectory(prefix="ray-", dir=workspace.scratch) as folder,
        _confined(Path(folder)) if address == "local" else nullcontext(),
        _connected(address) as ray,
    ):
        # Each task reads all events of the merchants that it meets, so more would only repeat that.
        shards = max(1, int(ray.cluster_resources().get("CPU", 1)))
        sharded = f"""SELECT seq, hash(if(card = 0, seq, card)) % {shards} AS shard
            FROM timeline SEMI JOIN targets USING (seq)"""
        for name, rows in {
            "targets": sharded,
            **{view: f"SELECT {columns} FROM {view}" for view, columns in _SHARED.items()},
        }.items():
            db.execute(f"COPY ({rows}) TO {literal(f'{folder}/{name}.parquet')}")
        advance = progress("Scoring", one_row(db, "SELECT count(*) FROM targets")[0])
        task, job = (
            ray.remote(_score_shard),
            (model.release.manifest.release, model.budgets, reasons),
        )
        pending = [task.remote(workspace.home, Path(folder), k, *job) for k in range(shards)]
        while pending:
            (done,), pending = ray.wait(pending)
            try:
                advance(ray.get(done))
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", error)
                raise FraudlineError(f"A Ray task failed: {cause}") from None
        db.execute(
            f"CREATE TABLE scores AS FROM {read_parts(Path(folder).glob('scores-*.parquet'))}"
        )


@contextmanager
def _confined(folder: Path) -> Iterator[None]:
    """Keeps a Ray that starts inside to loopback.

    Even with usage reports off, it asks the clouds' metadata services where it runs, unless its
    home folder holds a cluster's configuration.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    before = os.environ.copy()
    os.environ.update(
        HOME=str(folder),
        PYTHONUSERBASE=site.getuserbase(),
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
    )
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextmanager
def _connected(address: str) -> Iterator[ModuleType]:
    try:
        import ray
    except ImportError:
        raise InvalidInputError("--ray needs the extra `ray`: pip install '.[ray]'.") from None
    with ray.init(address, include_dashboard=False, logging_level=logging.ERROR):
        yield ray


def _score_shard(
    home: Path, folder: Path, shard: int, release: str, budgets: Budgets, reasons: bool
) -> int:
    workspace = Workspace(home)
    with scratch_database(folder, workspace.settings.duckdb_memory) as db:
        for view in _SHARED:
            db.execute(f"CREATE VIEW {view} AS FROM {read_parts([folder / f'{view}.parquet'])}")
        targets = read_parts([folder / "targets.parquet"])
        db.execute(f"CREATE TABLE targets AS SELECT seq FROM {targets} WHERE shard = {shard}")
        score_targets(
            db, workspace, Model.of(Release(workspace, release), budgets), silent, reasons=reasons
        )
        return int(one_row(db, f"COPY scores TO {literal(f'{folder}/scores-{shard}.parquet')}")[0])
