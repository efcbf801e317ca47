"""Feast's entities and feature views. Paths are relative to the repository, so it can be moved."""

from datetime import timedelta

from feast import Entity, FeatureView, Field, FileSource, ValueType
from feast.types import Array, FeastType, Float32, Float64, Int64, String

from fraudline_featurestore import keys
from fraudline_featurestore.kernels.profiles import TOTALS
from fraudline_featurestore.store.nodes import NODE_VIEW
from fraudline_featurestore.store.snapshots import profile_view

card = Entity(name="card", join_keys=["card_key"], value_type=ValueType.STRING)
merchant = Entity(name="merchant", join_keys=["merchant_key"], value_type=ValueType.STRING)
release = Entity(name="release", join_keys=["release"], value_type=ValueType.STRING)
node = Entity(name="node", join_keys=["node_key"], value_type=ValueType.STRING)


def _transactions(name: str) -> FileSource:
    return FileSource(name=name, path="../history/transactions", timestamp_field="event_time")


def _view(
    name: str,
    entity: Entity,
    source: FileSource,
    features: dict[str, FeastType],
    about: str,
    scope: tuple[Entity, ...] = (),
) -> FeatureView:
    entities = [*scope, entity]
    fields = {**{each.join_key: String for each in entities}, **features}
    return FeatureView(
        name=name,
        entities=entities,
        schema=[Field(name=field, dtype=dtype) for field, dtype in fields.items()],
        source=source,
        ttl=timedelta(0),
        description=about,
    )


def _snapshots(name: str) -> FileSource:
    return FileSource(
        name=name,
        path=f"../history/{name}",
        timestamp_field="cutoff",
        created_timestamp_column="created",
    )


def _profile(entity: Entity, kind: keys.Entity) -> FeatureView:
    name = profile_view(kind)
    about = f"Totals over all of the {kind}'s events before the cutoff."
    return _view(name, entity, _snapshots(name), dict.fromkeys(TOTALS, Float64), about)


card_history = _view(
    "card_history",
    card,
    _transactions("card_transactions"),
    {
        "event_count": Int64,
        "event_micros": Array(Int64),
        "amounts": Array(Float32),
        "merchant_keys": Array(String),
        "category_codes": Array(Int64),
    },
    "The card's latest events, oldest first.",
)
merchant_activity = _view(
    "merchant_activity",
    merchant,
    _transactions("merchant_transactions"),
    {
        "event_count": Int64,
        "last_day": Int64,
        "daily_counts": Array(Int64),
        "fraud_event_micros": Array(Int64),
        "fraud_known_micros": Array(Int64),
        "fraud_until_micros": Array(Int64),
    },
    "Daily counts from `last_day` backwards, and the latest frauds reported.",
)
card_profile = _profile(card, "card")
merchant_profile = _profile(merchant, "merchant")
graph_embeddings = _view(
    NODE_VIEW,
    node,
    _snapshots(NODE_VIEW),
    {"event_count": Int64, "last_event_micros": Int64, "risk": Float32, "state": Array(Float32)},
    "What a release makes of a card's or a merchant's events before the cutoff.",
    scope=(release,),
)

LIVE_VIEWS: dict[str, keys.Entity] = {card_history.name: "card", merchant_activity.name: "merchant"}
PROFILE_VIEWS: dict[str, keys.Entity] = {profile_view(kind): kind for kind in keys.ENTITIES}
OWN_VIEWS = {*LIVE_VIEWS, *PROFILE_VIEWS, NODE_VIEW}
