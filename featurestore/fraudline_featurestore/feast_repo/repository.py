"""Writes and applies the workspace's Feast repository."""

from pathlib import Path

from feast import FeatureStore, RepoConfig

from fraudline_featurestore.durable import replacing
from fraudline_featurestore.feast_repo import definitions
from fraudline_featurestore.fields import EARLIEST
from fraudline_featurestore.kernels.calendar import as_datetime
from fraudline_featurestore.workspace import Workspace

_OBJECTS = (
    "card",
    "card_history",
    "card_profile",
    "graph_embeddings",
    "merchant",
    "merchant_activity",
    "merchant_profile",
    "node",
    "release",
)
_DEFINITIONS = f'''"""Fraudline's entities and views. Put views of your own in other files here."""

from {definitions.__name__} import (
{"".join(f"    {name},{chr(10)}" for name in _OBJECTS)})
'''
_CONFIG = """project: fraudline
provider: local
entity_key_serialization_version: 3
registry:
  path: data/registry.db
  registry_store_type: fraudline_featurestore.feast_repo.registry.AtomicRegistryStore
offline_store:
  type: fraudline_featurestore.feast_repo.offline.HistoryOfflineStore
online_store:
  type: fraudline_featurestore.feast_repo.online.LiveSqliteOnlineStore
  path: data/online.db
batch_engine:
  type: {engine}
"""


def workspace_of(config: RepoConfig) -> Workspace:
    return Workspace(Path(config.repo_path or ".").resolve().parent)


def apply_repository(workspace: Workspace, engine: str) -> None:
    """Leaves files that are there as they are, as users may have changed them."""
    workspace.feature_repo.mkdir(exist_ok=True)
    files = {
        "feature_store.yaml": _CONFIG.format(engine=engine),
        "fraudline_views.py": _DEFINITIONS,
    }
    for name, text in files.items():
        if not (path := workspace.feature_repo / name).exists():
            with replacing(path) as draft:
                draft.write_text(text)
    store = FeatureStore(repo_path=str(workspace.feature_repo))
    store.apply([getattr(definitions, name) for name in _OBJECTS])


def materialize(workspace: Workspace, until: int) -> None:
    store = FeatureStore(repo_path=str(workspace.feature_repo))
    store.materialize(EARLIEST, max(EARLIEST, as_datetime(until)))
