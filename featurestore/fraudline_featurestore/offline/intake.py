"""Stages a file for a workspace: under its schema, time zone and key."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import pyarrow as pa

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.layouts import LAYOUTS, choose_schema
from fraudline_featurestore.files.schema import Schema
from fraudline_featurestore.files.staging import Staged, stage_labels, stage_transactions, summary
from fraudline_featurestore.kernels.calendar import micros
from fraudline_featurestore.offline.timeline import refuse_rows, widen_rows
from fraudline_featurestore.sql import Database
from fraudline_featurestore.workspace import Workspace


@dataclass(frozen=True)
class Reading:
    """What the user said about a file."""

    schema: str | None = None
    """A layout's name, or TOML."""
    label_delay: timedelta | None = None
    time_zone: str | None = None

    def schema_for(self, headers: Sequence[str], workspace: Workspace) -> Schema:
        stored = None if workspace.is_empty else workspace.facts.file_schema
        return self.applied_to(choose_schema(headers, self.schema, stored), workspace)

    def applied_to(self, schema: Schema, workspace: Workspace) -> Schema:
        facts = None if workspace.is_empty else workspace.facts
        # A layout's UTC is only a default. A user's own schema means what it says.
        by_default = schema.name in LAYOUTS and schema.time_zone == "UTC"
        zone = self.time_zone or (facts.time_zone if facts and by_default else schema.time_zone)
        if facts and zone != facts.time_zone:
            raise InvalidInputError(
                f"The workspace's time zone is {facts.time_zone}, not {zone}. Write the file's "
                "times with their offsets, or use another workspace."
            )
        if facts and schema.accounts != facts.accounts:
            raise InvalidInputError(
                "Transfers between accounts and card payments cannot share a workspace."
            )
        delay = schema.label_delay if self.label_delay is None else self.label_delay
        return schema.model_copy(update={"time_zone": zone, "label_delay": delay})


def stage_rows(
    db: Database,
    workspace: Workspace,
    reader: pa.RecordBatchReader,
    schema: Schema,
    now: int,
    required: Sequence[str] = (),
) -> Staged:
    """Makes the table `rows`, in which whatever Score would refuse is a bad row."""
    facts = workspace.facts
    stage_transactions(db, reader, schema, workspace.hasher, facts.time_zone)
    widen_rows(db, facts.fields)
    refuse_rows(db, now + micros(workspace.settings.max_clock_lead), required)
    return summary(db, "rows")


def stage_reports(
    db: Database, workspace: Workspace, reader: pa.RecordBatchReader, schema: Schema
) -> Staged:
    """Makes the table `reports` from a file of labels."""
    staged = stage_labels(db, reader, schema.time_zone, stored=schema)
    staged.require_usable(workspace.settings.max_bad_share)
    return staged


def date_reports(db: Database, schema: Schema) -> None:
    """A report without a known time came the label delay after its event in `timeline`."""
    if schema.label_delay is not None:
        db.execute(
            f"""UPDATE reports r SET known_time = make_timestamptz(
                epoch_us(t.event_time) + {micros(schema.label_delay)})
            FROM timeline t WHERE r.transaction_id = t.transaction_id AND r.known_time IS NULL"""
        )
