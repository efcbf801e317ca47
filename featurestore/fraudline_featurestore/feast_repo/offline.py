"""The offline store: Feast's DuckDB store, reading the workspace's Parquet history."""

from collections.abc import Iterator
from typing import Any

import ibis
import numpy as np
import pandas as pd
import pyarrow as pa
from feast import FeatureView, RepoConfig
from feast.data_source import DataSource
from feast.infra.offline_stores import duckdb as stock
from feast.infra.offline_stores.ibis import get_historical_features_ibis
from feast.infra.offline_stores.offline_store import RetrievalJob
from feast.infra.offline_stores.offline_utils import infer_event_timestamp_from_entity_df
from feast.infra.registry.base_registry import BaseRegistry
from feast.type_map import feast_value_type_to_pa

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.events import pack_batch
from fraudline_featurestore.feast_repo import unpack
from fraudline_featurestore.feast_repo.definitions import LIVE_VIEWS, OWN_VIEWS, PROFILE_VIEWS
from fraudline_featurestore.feast_repo.repository import workspace_of
from fraudline_featurestore.fields import TIME
from fraudline_featurestore.kernels import cards, merchants
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.keys import NO_KEY, Entity, key_number
from fraudline_featurestore.labels import FOREVER
from fraudline_featurestore.offline import timeline
from fraudline_featurestore.offline.node_refresh import NODE_COLUMNS
from fraudline_featurestore.offline.replay import merchant_frauds
from fraudline_featurestore.store.history import parts, read_parts
from fraudline_featurestore.store.nodes import NODE_VIEW
from fraudline_featurestore.workspace import Workspace


class HistoryOfflineStoreConfig(stock.DuckDBOfflineStoreConfig):
    type: str = "fraudline_featurestore.feast_repo.offline.HistoryOfflineStore"


class HistoryOfflineStore(stock.DuckDBOfflineStore):
    """A live view's value at a time is its state from the events strictly before that time.

    Feast's join includes rows stamped with that very time, which would hand a transaction itself.
    """

    @staticmethod
    def get_historical_features(
        config: RepoConfig,
        feature_views: list[FeatureView],
        feature_refs: list[str],
        entity_df: pd.DataFrame | str,
        registry: BaseRegistry,
        project: str,
        full_feature_names: bool = False,
        filter_by_created_timestamp: bool = False,
    ) -> RetrievalJob:
        if not isinstance(entity_df, pd.DataFrame):
            raise InvalidInputError("entity_df must be a pandas DataFrame.")
        workspace = workspace_of(config)

        def read(source: DataSource, repo_path: str) -> Any:
            if source.name == NODE_VIEW and not parts(workspace, NODE_VIEW):
                return ibis.memtable(NODE_COLUMNS.empty_table())
            views = [
                v for v in feature_views if v.batch_source and v.batch_source.name == source.name
            ]
            if source.name == NODE_VIEW and not filter_by_created_timestamp:
                return ibis.memtable(_nodes_in_force(workspace, views, entity_df))
            if source.name in (*PROFILE_VIEWS, NODE_VIEW):
                return ibis.read_parquet(parts(workspace, source.name), hive_partitioning=False)
            if views[0].name in LIVE_VIEWS:
                return ibis.memtable(_past_states(workspace, views, entity_df))
            return stock._read_data_source(source, repo_path)

        return get_historical_features_ibis(
            config=config,
            feature_views=feature_views,
            feature_refs=feature_refs,
            entity_df=entity_df,
            registry=registry,
            project=project,
            full_feature_names=full_feature_names,
            data_source_reader=read,
            data_source_writer=stock._write_data_source,
            filter_by_created_timestamp=filter_by_created_timestamp,
        )

    @staticmethod
    def offline_write_batch(
        config: RepoConfig, feature_view: FeatureView, *args: Any, **kwargs: Any
    ) -> None:
        if feature_view.name in OWN_VIEWS:
            raise InvalidInputError("History is append-only. Add to it with `fraudline ingest`.")
        stock.DuckDBOfflineStore.offline_write_batch(config, feature_view, *args, **kwargs)


def _times(asked: pd.DataFrame) -> pd.Series:
    stamps = asked[infer_event_timestamp_from_entity_df(dict(asked.dtypes))]
    return pd.to_datetime(stamps, utc=True).dt.as_unit("us")


def _nodes_in_force(
    workspace: Workspace, views: list[FeatureView], asked: pd.DataFrame
) -> pa.Table:
    """Only each row's latest state, as Feast's join would pair the row with all earlier ones."""
    keys, times = ["release", "node_key"], _times(asked)
    probes = pd.concat(
        pd.DataFrame(
            {k: asked[view.projection.join_key_map.get(k, k)] for k in keys}, dtype=str
        ).assign(time=times)
        for view in views
    )
    with workspace.database() as db:
        db.from_df(probes).create("probes")
        stored = f"""(FROM {read_parts(parts(workspace, NODE_VIEW))}
            WHERE cutoff <= (SELECT max(time) FROM probes))"""
        return db.execute(
            f"""FROM {stored} SEMI JOIN (
                SELECT p.release, p.node_key, cutoff FROM probes p ASOF JOIN {stored} s
                    ON p.release = s.release AND p.node_key = s.node_key AND time >= cutoff
            ) USING (release, node_key, cutoff)"""
        ).to_arrow_table()


def _past_states(workspace: Workspace, views: list[FeatureView], asked: pd.DataFrame) -> pa.Table:
    """One row for each key and time asked about. `views` are one view under its aliases."""
    entity, key = LIVE_VIEWS[views[0].name], views[0].entity_columns[0].name
    times = _times(asked).astype("int64").tolist()
    probes = {
        (key_number(text), time, text)
        for view in views
        for text, time in zip(asked[view.projection.join_key_map.get(key, key)], times, strict=True)
        if isinstance(text, str)
    }
    rows = [
        {key: text, "event_time": time, **row[1]}
        for text, time, row in _replayed(workspace, entity, sorted(probes))
        if row
    ]
    features = {f.name: feast_value_type_to_pa(f.dtype.to_value_type()) for f in views[0].features}
    return pa.Table.from_pylist(rows, pa.schema({key: pa.string(), "event_time": TIME, **features}))


def _replayed(
    workspace: Workspace, entity: Entity, probes: list[tuple[int, int, str]]
) -> Iterator[tuple[str, int, unpack.Row | None]]:
    with workspace.database() as db:
        timeline.merge(db, workspace)
        frauds, fraud_keys = merchant_frauds(db)
        db.from_arrow(pa.table({"key": pa.array({p[0] for p in probes}, pa.int64())})).create(
            "asked"
        )
        found = db.execute(
            f"""SELECT card, merchant, event_time, amount, category FROM timeline
            SEMI JOIN asked ON key = {entity} AND key != {NO_KEY}
            ORDER BY {entity}, event_time, seq"""
        ).to_arrow_table()
    batch = pa.record_batch([c.combine_chunks() for c in found.columns], schema=found.schema)
    keys, events = batch[entity].to_numpy(), pack_batch(batch)
    all_times = events["time"].copy()
    local, previous = workspace.calendar.local(all_times), None
    for key, time, text in probes:
        if key != previous:
            previous, (done, end) = key, _span(keys, key)
            state = np.zeros(1, cards.CARD if entity == "card" else merchants.ACTIVITY)
        new = slice(done, done := done + int(all_times[done:end].searchsorted(time)))
        slots, times = np.zeros(new.stop - new.start, np.int64), all_times[new]
        if entity == "card":
            cards.advance(state, slots, events[new], times, 0)
            yield text, time, unpack.card_history(state[0])
        else:
            unread = frauds, np.zeros((1, 2), np.int64), merchants.NO_LABELS, 0
            merchants.advance(state, slots, times, local[new], *unread)
            known = _known_at(frauds[slice(*_span(fraud_keys, key))], time)
            yield text, time, unpack.merchant_activity(state[0], known)


def _span(keys: Array, key: int) -> tuple[int, int]:
    return int(keys.searchsorted(key)), int(keys.searchsorted(key, "right"))


def _known_at(frauds: Array, time: int) -> Array:
    known: Array = frauds[frauds["known"] <= time][-merchants.FRAUDS_KEPT :]
    known["until"][known["until"] > time] = FOREVER
    return known
