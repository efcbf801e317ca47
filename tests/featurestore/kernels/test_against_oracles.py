"""Each kernel beside a slow, obvious version of it."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from math import exp, log1p, sqrt
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudline_featurestore.kernels import cards, graph, merchants, profiles, tabular, traits
from fraudline_featurestore.kernels.calendar import Calendar, as_datetime, micros
from fraudline_featurestore.kernels.compiled import DAY, HOUR
from fraudline_featurestore.labels import FOREVER, fraud_spells

START = micros(datetime(2024, 1, 1, tzinfo=UTC))
gaps = st.lists(
    st.sampled_from([0, 1, HOUR // 2, HOUR, 5 * HOUR, DAY, 9 * DAY]), min_size=1, max_size=70
)


def history(gaps):
    events = np.zeros(len(gaps), cards.EVENT)
    events["time"] = START + np.cumsum(gaps)
    events["amount"] = np.arange(len(gaps)) * 37 % 101 - 5
    events["merchant"], events["category"] = np.arange(len(gaps)) % 3, np.arange(len(gaps)) % 4
    return events


def one_slot(events):
    return np.zeros(len(events), np.int64)


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kolkata", "America/Sao_Paulo"])
@given(hours=st.integers(0, 9 * 366 * 48))
def test_calendar(zone, hours):
    moment = datetime(2016, 1, 1, tzinfo=UTC) + timedelta(hours=hours / 2)
    calendar, wall = Calendar(zone), moment.astimezone(ZoneInfo(zone))
    assert calendar.local(np.array([micros(moment)]))[0] == micros(wall.replace(tzinfo=UTC))
    for ahead in (0, 1):
        cutoff = calendar.cutoff(micros(moment), ahead)
        days = [as_datetime(cutoff + k).astimezone(ZoneInfo(zone)).date() for k in (-1, 0)]
        assert days == [wall.date() + timedelta(ahead - 1), wall.date() + timedelta(ahead)]


def test_a_cutoff_that_the_clock_jumps_over_falls_at_the_jump():
    noon = micros(datetime(2017, 10, 15, 15, tzinfo=UTC))
    assert Calendar("America/Sao_Paulo").cutoff(noon) == noon - 12 * HOUR
    assert Calendar("UTC", 6).cutoff(noon) == noon - 3 * HOUR


@given(gaps=gaps, random=st.randoms(use_true_random=False))
def test_card_history(gaps, random):
    events = history(gaps)
    events = events[sorted(range(len(events)), key=lambda k: k + random.choice([0, 0, 3, 20]))]
    state, cutoffs = np.zeros(1, cards.CARD), events["time"] // DAY * DAY
    runs, depth, at, evicted, settled = cards.advance(
        state, one_slot(events), events, cutoffs, cards.CONTEXT
    )
    for i, event in enumerate(events.tolist()):
        before = sorted((e for e in events[:i].tolist() if e[0] <= event[0]), key=lambda e: e[0])
        if not evicted[i]:
            assert runs[at[i] - depth[at[i]] : at[i] + 1].tolist() == [
                *before[-cards.CONTEXT :],
                event,
            ]
        assert settled[i] in (0, sum(e[0] < cutoffs[i] for e in before))
    latest = sorted(events.tolist(), key=lambda e: e[0])[-cards.KEPT :]
    assert state[0]["events"][: len(events)].tolist() == latest


@given(gaps=gaps, every=st.integers(1, 5))
def test_merchant_activity(gaps, every):
    events, delay = history(gaps), 2 * DAY
    times = events["time"].copy()
    spells = [(t + delay, t, 0, 1.0, FOREVER) for t in times[::every].tolist()]
    frauds, state = np.array(spells, merchants.FRAUD), np.zeros(1, merchants.ACTIVITY)
    spans = np.array([[0, len(frauds)]])
    rows, evicted, _ = merchants.advance(
        state, one_slot(events), times, times, frauds, spans, delay, -1
    )
    days = Counter((times // DAY).tolist())
    for time, row in zip(times.tolist(), rows, strict=True):
        got = dict(zip((f.name for f in merchants.FEATURES), row.tolist(), strict=True))
        known = [t for k, t, *_ in spells if k <= time][-merchants.FRAUDS_READ :]
        for span in (1, 7, 30):
            count = sum(days[time // DAY - back] for back in range(1, span + 1))
            recent = [t for t in known if t > time - delay - span * DAY]
            assert (got[f"merchant_count_{span}d"], got[f"merchant_frauds_{span}d"]) == (
                count,
                len(recent),
            )
            assert 0 <= got[f"merchant_fraud_rate_{span}d"] <= 1
        since = (time - max(recent)) / DAY if recent else np.nan
        assert got["merchant_days_since_fraud"] == pytest.approx(since, nan_ok=True)
    assert not evicted.any()

    backwards, times = np.zeros(1, merchants.ACTIVITY), times[::-1].copy()
    merchants.advance(backwards, one_slot(events), times, times, frauds, spans, delay, -1)
    assert backwards.tobytes() == state.tobytes()


@given(
    reports=st.lists(st.tuples(st.booleans(), st.none() | st.integers(0, 9))),
    time=st.integers(0, 9),
)
def test_the_latest_report_that_is_known_decides(reports, time):
    verdicts = [is_fraud for is_fraud, known in reports if known is not None and known <= time]
    holding = [s for s in fraud_spells("t", 0, 1.0, reports) if s[0] <= time < s[4]]
    assert len(holding) == (verdicts[-1] if verdicts else 0)


@given(gaps=gaps)
def test_profiles(gaps):
    events = history(gaps)
    times, state = events["time"].copy(), np.zeros(1, profiles.PROFILE)
    cutoffs = times // DAY * DAY
    read, _ = profiles.advance(state, one_slot(events), events, times, cutoffs, cutoffs + DAY)
    for cutoff, row in zip(cutoffs, read, strict=True):
        got, before = dict(zip(profiles.TOTALS, row[1:], strict=True)), events[times < cutoff]
        amounts = np.abs(before["amount"]).tolist()
        assert (got["count"], got["amount_max"]) == (len(amounts), max(amounts, default=0))
        assert got["log_amount_sum"] == pytest.approx(sum(map(log1p, amounts)))
        assert got["night_count"] == sum(not 4 <= t // HOUR % 24 < 22 for t in before["time"])


@given(gaps=gaps)
def test_windows_and_lags(gaps):
    events, size = history(gaps), len(gaps)
    times, at, blank = events["time"].copy(), np.arange(size), np.zeros((size, profiles.WIDTH))
    norms = np.random.default_rng(0).normal(size=(3, traits.AMOUNT_BINS, 3)).astype(np.float32)
    nodes = traits.describe(events, times, np.array([1, 2]), norms)
    out = np.empty((size, len(tabular.FEATURES)), np.float32)
    tabular.fill(events, times, nodes, at, at, blank, blank, out)
    for e, event in enumerate(events):
        got = dict(zip((f.name for f in tabular.FEATURES), out[e].tolist(), strict=True))
        category = {1: 0, 2: 1}.get(event["category"], 2)
        assert got["risk"] == norms[category, traits.amount_bin(float(event["amount"])), 2]
        context = range(max(0, e - cards.CONTEXT), e)
        for hours in (1, 24, 168):
            inside = [k for k in context if times[e] - times[k] < hours * HOUR]
            assert got[f"count_{hours}h"] == len(inside)
            assert got[f"spent_{hours}h"] == events["amount"][inside].sum()
            mean = nodes[inside, traits.RISK].mean() if inside else np.nan
            assert got[f"mean_risk_{hours}h"] == pytest.approx(mean, abs=1e-5, nan_ok=True)
        assert got["amount_2_back"] == pytest.approx(
            events["amount"][e - 2] if e > 1 else np.nan, nan_ok=True
        )
        if e:
            assert got["same_merchant"] == sum(
                events["merchant"][k] == event["merchant"] for k in context
            )


@given(gaps=gaps)
def test_graph_weights(gaps):
    events = history(gaps)
    times, scale = events["time"].tolist(), 6.0 * HOUR
    weights = graph.edge_weights(events, np.arange(len(events)), np.array([scale]))[0]
    raw = [
        [
            exp(-(((times[e] - times[e - k]) / scale) ** 2))
            for k in range(min(e, graph.NEIGHBOURS) + 1)
        ]
        for e in range(len(events))
    ]
    for e, row in enumerate(raw):
        expected = [w / sqrt(sum(row) * sum(raw[e - k])) for k, w in enumerate(row)]
        assert weights[e, : len(row)] == pytest.approx(expected, abs=1e-5)
        assert not weights[e, len(row) :].any()
