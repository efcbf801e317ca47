"""The published node states, as the features of Feast's view."""

from collections.abc import Sequence

import numpy as np
from feast.protos.feast.types.EntityKey_pb2 import EntityKey

from fraudline_featurestore.feast_repo.unpack import Row
from fraudline_featurestore.keys import key_number
from fraudline_featurestore.store import nodes
from fraudline_featurestore.store.opening import open_snapshots
from fraudline_featurestore.store.snapshots import SnapshotStore
from fraudline_featurestore.workspace import Workspace


def read_nodes(workspace: Workspace, entity_keys: Sequence[EntityKey]) -> list[Row | None]:
    with open_snapshots(workspace) as store, store.reading():
        return [_latest(store, key) for key in entity_keys]


def _latest(store: SnapshotStore, key: EntityKey) -> Row | None:
    named = {n: v.string_val for n, v in zip(key.join_keys, key.entity_values, strict=True)}
    if not store.node_mark(named["release"]).refreshes:
        return None
    (packed,) = store.values(nodes.node_table(named["release"]), [key_number(named["node_key"])])
    if not packed:
        return None
    row = np.frombuffer(packed, nodes.state_row(nodes.width_of(packed)))[0]
    return int(row["cutoff"]), {
        "event_count": int(row["count"]),
        "last_event_micros": int(row["last"]),
        "risk": None if np.isnan(row["risk"]) else float(row["risk"]),
        "state": row["state"].tolist(),
    }
