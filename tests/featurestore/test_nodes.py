"""Node states against a plain loop over history."""

from collections import defaultdict
from datetime import timedelta

import numpy as np
import pytest

from fraudline_featurestore.kernels import sequences, traits
from fraudline_featurestore.kernels.calendar import clock, micros
from fraudline_featurestore.offline import stream, timeline
from fraudline_featurestore.offline.node_refresh import refresh_nodes
from fraudline_featurestore.offline.nodes import NodeStep
from fraudline_featurestore.store import nodes
from fraudline_featurestore.store.opening import open_snapshots
from tests import world
from tests.world import CUT, purchase


def last_three(tokens):
    """Slides: the sum of the log amounts of an account's last three events."""
    amounts, lead = tokens[:, :, traits.LOG_AMOUNT, None], sequences.LEAD
    there = tokens[:, lead:, -2:, None] > 0
    earlier = (
        amounts[:, lead - 2 : -2] * there[:, :, 0] + amounts[:, lead - 1 : -1] * there[:, :, 1]
    )
    return amounts[:, lead:] + earlier


def plainly(workspace, entity, until):
    """For each account, the cutoff, count and state at the end of each period with events."""
    with workspace.database() as db:
        timeline.merge(db, workspace)
        events = db.execute(
            f"""SELECT {entity}, epoch_us(event_time) AS time, amount FROM timeline
            WHERE time < {until} ORDER BY time, seq"""
        ).fetchall()
    amounts, periods = defaultdict(list), defaultdict(dict)
    for key, time, amount in events:
        amounts[key].append(np.log1p(amount))
        periods[key][workspace.calendar.cutoff(time, 1)] = len(amounts[key]), sum(amounts[key][-3:])
    rows = {}
    for key, ends in periods.items():
        rows[key] = [(0, 0, 0.0)]
        for cutoff, (count, recent) in ends.items():
            rows[key].append((cutoff, count, recent))
    return rows


@pytest.mark.parametrize("entity", ["merchant", "card"])
def test_refreshes_with_gaps_and_late_events_equal_a_replay(bank, monkeypatch, entity):
    monkeypatch.setattr(stream, "CHUNK_ROWS", 211)
    step, workspace = NodeStep(last_three, bank.model.release.encoder, entity, 1), bank.workspace
    late = [purchase("late", -24 * 9, amount=999.0), purchase("later", 30)]
    for days, rows in [(0, world.later(days=5)), (1, []), (1, late[:1]), (4, []), (9, late[1:])]:
        if rows:
            bank.ingest(world.table_of(rows))
        until = workspace.calendar.cutoff(micros(CUT + timedelta(days)))
        refresh_nodes(workspace, "toy-1", step, until, clock())
        expected = plainly(workspace, entity, until)
        with open_snapshots(workspace) as store:
            found = store.states(nodes.node_table("toy-1"), list(expected), nodes.state_record(1))
        cutoffs, counts, states = np.array([rows[:-3:-1] for rows in expected.values()]).T
        assert (cutoffs == found["rows"]["cutoff"].T).all()
        assert (counts == found["rows"]["count"].T).all()
        assert pytest.approx(states, rel=1e-5) == found["rows"]["state"][:, :, 0].T
