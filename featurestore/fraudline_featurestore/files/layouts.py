"""The layouts that are recognised by their headers, and the choice of a file's schema."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.headers import FAULT, header_key, listed, shown
from fraudline_featurestore.files.labels import LabelColumns
from fraudline_featurestore.files.schema import Schema

CANONICAL = Schema(
    name="canonical",
    time_zone="UTC",
    transaction_id="transaction_id",
    card_id=("card_id",),
    merchant_id=("merchant_id",),
    event_time=("event_time",),
    amount="amount",
    category="category",
    is_fraud="is_fraud",
    known_time="known_time",
)
SPARKOV = Schema(
    name="sparkov",
    time_zone="UTC",
    label_delay=timedelta(days=7),
    transaction_id="trans_num",
    card_id=("cc_num",),
    merchant_id=("merchant",),
    event_time=("trans_date_trans_time",),
    amount="amt",
    category="category",
    is_fraud="is_fraud",
    numbers=("lat", "long", "merch_lat", "merch_long", "city_pop"),
    categories=("gender",),
    dates=("dob",),
    distance=("lat", "long", "merch_lat", "merch_long"),
)
HANDBOOK = Schema(
    name="handbook",
    time_zone="UTC",
    label_delay=timedelta(days=7),
    transaction_id="TRANSACTION_ID",
    card_id=("CUSTOMER_ID",),
    merchant_id=("TERMINAL_ID",),
    event_time=("TX_DATETIME",),
    amount="TX_AMOUNT",
    is_fraud="TX_FRAUD",
)
ULB = Schema(
    name="ulb",
    time_zone="UTC",
    event_time=("Time",),
    time_unit="seconds",
    time_origin=datetime.fromisoformat("2013-09-01"),
    amount="Amount",
    is_fraud="Class",
    numbers=tuple(f"V{n}" for n in range(1, 29)),
)
# Balances after the transaction are not known while it waits, and they give away the label.
PAYSIM = Schema(
    name="paysim",
    time_zone="UTC",
    accounts=True,
    card_id=("nameOrig",),
    merchant_id=("nameDest",),
    event_time=("step",),
    time_unit="hours",
    time_origin=datetime.fromisoformat("2018-01-01"),
    amount="amount",
    category="type",
    is_fraud="isFraud",
    numbers=("oldbalanceOrg", "oldbalanceDest"),
)
TRANSFERS = PAYSIM.model_copy(
    update={
        "name": "transfers",
        "numbers": (*PAYSIM.numbers, "unusuallogin"),
        "categories": ("branch", "Acct type", "Time of day"),
    }
)
# `Errors?` is the outcome of the authorization, so it is not known in time.
TABFORMER = Schema(
    name="tabformer",
    time_zone="UTC",
    card_id=("User", "Card"),
    merchant_id=("Merchant Name",),
    event_time=("Year", "Month", "Day", "Time"),
    amount="Amount",
    category="MCC",
    is_fraud="Is Fraud?",
    categories=("Use Chip", "Merchant State"),
)
LAYOUTS = {
    layout.name: layout
    for layout in (CANONICAL, SPARKOV, HANDBOOK, ULB, PAYSIM, TRANSFERS, TABFORMER)
}


def layout_named(name: str) -> Schema:
    if layout := LAYOUTS.get(name.strip().lower()):
        return layout
    raise InvalidInputError(
        f"{shown(name)} is neither a schema in TOML nor a layout ({', '.join(LAYOUTS)})."
    )


def choose_schema(
    headers: Sequence[str], given: str | None = None, stored: Schema | None = None
) -> Schema:
    """The schema of a file: the one given (a layout's name, or TOML), or the one that fits.

    `stored`, the workspace's own, is preferred to the built-in layouts.
    """
    if given is not None:
        return _given_schema(headers, given, stored)
    if schema := recognise(headers, stored):
        return schema
    nearest = max(_candidates(stored), key=lambda schema: len(_present(schema.columns, headers)))
    hint = ""
    if len(_present(nearest.columns, headers)) >= 3:
        lacking = _absent(_essential(nearest), headers) or _absent(nearest.inputs, headers)
        hint = f" The nearest, {nearest.name}, also needs {listed(lacking)}."
    raise InvalidInputError(
        f"No known layout has the columns {listed(headers)}.{hint} "
        "Draft a schema with `fraudline schema FILE`, and pass it with --schema."
    )


def recognise(headers: Sequence[str], stored: Schema | None = None) -> Schema | None:
    """The schema that maps most of the columns, among those that fit."""
    fitting = [schema for schema in _candidates(stored) if _fits(schema, headers)]
    if stored in fitting:
        fitting = [schema for schema in fitting if schema is stored or schema.name == "canonical"]
    return max(fitting, key=lambda schema: len(_present(schema.columns, headers)), default=None)


def is_label_file(headers: Sequence[str], stored: Schema | None = None) -> bool:
    """Whether a file reports labels by transaction id, rather than holding transactions.

    In doubt it does not: taking transactions for chargebacks would mark them all as fraud.
    """
    columns = LabelColumns.find(headers, stored)
    if columns.transaction_id is None or recognise(headers, stored):
        return False
    others = sum(header.strip() not in ("", FAULT) for header in headers) - 1
    # With more columns than an id, a verdict and two notes, it is an unknown layout.
    return bool(columns.known_time) or others <= (3 if columns.is_fraud else 0)


def _given_schema(headers: Sequence[str], given: str, stored: Schema | None) -> Schema:
    if "=" in given:
        schema = Schema.from_toml(given)
    else:
        name = layout_named(given).name
        schema = next(schema for schema in _candidates(stored) if schema.name == name)
    # In a user's own schema, an absent column is likelier a slip of the pen than a choice.
    needed = _essential(schema) if schema.name in LAYOUTS else schema.inputs
    if lacking := _absent(needed, headers):
        raise InvalidInputError(
            f"The {schema.name} schema needs {listed(lacking)}, but the columns are "
            f"{listed(headers)}."
        )
    return schema


def _candidates(stored: Schema | None) -> list[Schema]:
    if stored is None:
        return list(LAYOUTS.values())
    inherited = ("time_zone", "label_delay", "accounts", *type(stored.fields).model_fields)
    canonical = CANONICAL.model_copy(update={key: getattr(stored, key) for key in inherited})
    return [stored, *(LAYOUTS | {"canonical": canonical}).values()]


def _essential(schema: Schema) -> tuple[str, ...]:
    ids = () if schema.name == "canonical" else (*schema.card_id, *schema.merchant_id)
    return (*ids, *schema.event_time, schema.amount)


def _fits(schema: Schema, headers: Sequence[str]) -> bool:
    if _absent(_essential(schema), headers):
        return False
    # `Time` and `Amount` alone do not make a file ULB's.
    distinctive = schema.name == "canonical" or bool(schema.card_id)
    return distinctive or 2 * len(_present(schema.inputs, headers)) > len(schema.inputs)


def _present(columns: Iterable[str], headers: Sequence[str]) -> list[str]:
    keys = set(map(header_key, headers))
    return [column for column in columns if header_key(column) in keys]


def _absent(columns: Sequence[str], headers: Sequence[str]) -> list[str]:
    present = _present(columns, headers)
    return [column for column in columns if column not in present]
