"""The online store, on SQLite or Redis: Feast's SDK reads the very rows that the gateway does."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
from feast import FeatureView, RepoConfig
from feast.infra.online_stores.sqlite import SqliteOnlineStore, SqliteOnlineStoreConfig
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import python_values_to_proto_values

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.feast_repo import unpack
from fraudline_featurestore.feast_repo.definitions import LIVE_VIEWS, OWN_VIEWS, PROFILE_VIEWS
from fraudline_featurestore.feast_repo.online_nodes import read_nodes
from fraudline_featurestore.feast_repo.repository import workspace_of
from fraudline_featurestore.kernels import cards, merchants, profiles
from fraudline_featurestore.kernels.calendar import as_datetime
from fraudline_featurestore.keys import key_number
from fraudline_featurestore.store.live import CARDS, FRAUDS, MERCHANTS
from fraudline_featurestore.store.nodes import NODE_VIEW
from fraudline_featurestore.store.opening import open_live, open_snapshots
from fraudline_featurestore.workspace import Workspace


class LiveSqliteOnlineStoreConfig(SqliteOnlineStoreConfig):
    type: str = "fraudline_featurestore.feast_repo.online.LiveSqliteOnlineStore"  # type: ignore[assignment]


class LiveSqliteOnlineStore(SqliteOnlineStore):
    """Views that users add go to Feast's own SQLite file, the only one that teardown removes.

    Feast opens that file only for a class whose name ends as this one's does.
    """

    def online_read(
        self,
        config: RepoConfig,
        table: FeatureView,
        entity_keys: list[EntityKey],
        requested_features: list[str] | None = None,
    ) -> list[tuple[datetime | None, dict[str, Value] | None]]:
        if table.name not in OWN_VIEWS:
            return super().online_read(config, table, entity_keys, requested_features)
        types = {field.name: field.dtype.to_value_type() for field in table.features}
        wanted = requested_features or list(types)

        def protos(features: dict[str, Any]) -> dict[str, Value]:
            return {n: python_values_to_proto_values([features[n]], types[n])[0] for n in wanted}

        if table.name == NODE_VIEW:
            rows = read_nodes(workspace_of(config), entity_keys)
        else:
            keys = [key_number(key.entity_values[0].string_val) for key in entity_keys]
            rows = _read(workspace_of(config), table.name, keys)
        return [(as_datetime(row[0]), protos(row[1])) if row else (None, None) for row in rows]

    def online_write_batch(
        self,
        config: RepoConfig,
        table: FeatureView,
        data: list[tuple[EntityKey, dict[str, Value], datetime, datetime | None]],
        progress: Callable[[int], Any] | None,
    ) -> None:
        if table.name in OWN_VIEWS:
            raise InvalidInputError(
                f"{table.name} is derived from history, and cannot be written to. Add events "
                "with Score or `fraudline ingest`."
            )
        super().online_write_batch(config, table, data, progress)


def _read(workspace: Workspace, view: str, keys: Sequence[int]) -> list[unpack.Row | None]:
    if view in PROFILE_VIEWS:
        with open_snapshots(workspace) as store, store.reading():
            return list(map(unpack.profile, store.states(view, keys, profiles.PROFILE)))
    with open_live(workspace) as live, live.reading():
        if LIVE_VIEWS[view] == "card":
            return list(map(unpack.card_history, live.states(CARDS, keys, cards.CARD)))
        frauds = (np.frombuffer(packed, merchants.FRAUD) for packed in live.values(FRAUDS, keys))
        states = live.states(MERCHANTS, keys, merchants.ACTIVITY)
        return list(map(unpack.merchant_activity, states, frauds, strict=True))
