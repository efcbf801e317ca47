"""A seeded simulator of card traffic, with four kinds of fraud among genuine purchases."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from fraudline_featurestore.fields import TIME
from fraudline_featurestore.kernels.calendar import micros
from fraudline_featurestore.kernels.compiled import DAY, HOUR, SECOND, Array

START = datetime(2025, 1, 1, tzinfo=UTC)
PATTERNS = ("genuine", "stolen card", "card testing", "compromised merchant", "mule ring")

# Share of merchants, and the median amount.
_CATEGORIES = {
    "grocery": (0.24, 42.0),
    "restaurant": (0.20, 26.0),
    "fuel": (0.12, 48.0),
    "shopping_pos": (0.12, 60.0),
    "shopping_net": (0.12, 55.0),
    "digital_goods": (0.07, 9.0),
    "electronics": (0.05, 170.0),
    "travel": (0.04, 240.0),
    "money_transfer": (0.04, 120.0),
}
_SHARES, _MEDIANS = np.array(list(_CATEGORIES.values())).T
_PURCHASES_A_DAY = 1.8
_FAVOURITES = 12


@dataclass(frozen=True)
class _Rows:
    card: Array
    merchant: Array
    time: Array
    amount: Array


def simulate(
    cards: int = 1_000, days: int = 90, seed: int = 0, start: datetime = START
) -> pa.Table:
    """The canonical columns in time order, and `pattern`, which gives away the label."""
    world = _World(np.random.default_rng(seed), cards, days)
    groups = world.genuine(), world.stolen(), world.tested(), world.compromised(), world.mules()
    pattern = np.concatenate([np.full(len(rows.card), k) for k, rows in enumerate(groups)])
    card, merchant, time, amount = (
        np.concatenate([getattr(rows, name) for rows in groups])
        for name in ("card", "merchant", "time", "amount")
    )
    order = np.argsort(time, kind="stable")
    order = order[(time[order] >= 0) & (time[order] < days * DAY)]
    return pa.table(
        {
            "transaction_id": _names(f"t{seed}-", np.arange(len(order))),
            "card_id": _names("card-", card[order]),
            "merchant_id": _names("merchant-", merchant[order]),
            "event_time": pa.array(
                micros(start) + time[order].astype(np.int64) // SECOND * SECOND, TIME
            ),
            "amount": np.maximum(amount[order], 0.01).round(2),
            "category": pa.array(list(_CATEGORIES)).take(world.category[merchant[order]]),
            "is_fraud": pattern[order] > 0,
            "pattern": pa.array(PATTERNS).take(pattern[order]),
        }
    )


class _World:
    def __init__(self, rng: np.random.Generator, cards: int, days: int) -> None:
        self._rng, self._cards, self._days = rng, cards, days
        self._merchants = max(60, cards // 3)
        self.category = rng.choice(len(_SHARES), self._merchants, p=_SHARES)
        self.category[: len(_SHARES)] = np.arange(len(_SHARES))
        self._wealth = rng.lognormal(0, 0.4, cards)

    def genuine(self) -> _Rows:
        """Mostly at favourite merchants and habitual hours, with the odd shopping trip."""
        rng, cards = self._rng, self._cards
        card = np.repeat(
            np.arange(cards), rng.poisson(rng.gamma(4, _PURCHASES_A_DAY / 4, cards) * self._days)
        )
        hour = rng.normal(rng.normal(14.5, 2, cards)[card], 3.8)
        time = rng.integers(self._days, size=len(card)) * DAY + hour % 24 * HOUR
        trips = np.flatnonzero(rng.random(len(card)) < 0.04)
        trip, later = self._bursts(rng.integers(1, 4, len(trips)), HOUR / 3)
        card, time = np.r_[card, card[trips][trip]], np.r_[time, time[trips][trip] + later]
        favourites = rng.integers(self._merchants, size=(cards, _FAVOURITES))
        merchant = np.where(
            rng.random(len(card)) < 0.85,
            favourites[card, rng.integers(_FAVOURITES, size=len(card))],
            rng.integers(self._merchants, size=len(card)),
        )
        return _Rows(card, merchant, time, self._usual(merchant) * self._wealth[card])

    def stolen(self) -> _Rows:
        """A thief spends fast on what resells, often at night, while the owner shops on."""
        card, start = self._incidents(1 / 1_800)
        start += np.where(self._rng.random(len(card)) < 0.6, HOUR - start % DAY, 0)
        theft, later = self._bursts(self._rng.integers(3, 10, len(card)), HOUR * 0.7)
        merchant = self._among(len(theft), "shopping_net", "electronics", "shopping_pos", "travel")
        return _Rows(card[theft], merchant, start[theft] + later, 4 * self._usual(merchant))

    def tested(self) -> _Rows:
        """A script tries a card with tiny purchases, seconds apart, and ends with a large one."""
        card, start = self._incidents(1 / 4_000)
        test, later = self._bursts(self._rng.integers(4, 9, len(card)), 40 * SECOND)
        last = np.r_[test[1:] != test[:-1], True]
        shops = self._among(len(test), "electronics"), self._among(len(card), "digital_goods")[test]
        merchant = np.where(last, *shops)
        amount = np.where(last, 3 * self._usual(merchant), self._rng.uniform(0.5, 3, len(test)))
        return _Rows(card[test], merchant, start[test] + later, amount)

    def compromised(self) -> _Rows:
        """For three weeks a merchant charges strangers' cards, for twice its usual sums."""
        rng, count = self._rng, max(2, self._merchants * self._days // 5_000)
        merchant = rng.integers(self._merchants, size=count)
        start = (np.arange(count) + rng.random(count)) / count * self._days * DAY - 7 * DAY
        breach = np.repeat(np.arange(count), rng.poisson(30, count))
        time = start[breach] + rng.uniform(0, 21 * DAY, len(breach))
        card = rng.integers(self._cards, size=len(breach))
        return _Rows(card, merchant[breach], time, 2 * self._usual(merchant[breach]))

    def mules(self) -> _Rows:
        """Several cards send round sums to one transfer account within a few hours."""
        rng = self._rng
        _, start = self._incidents(1 / 15_000)
        ring = np.repeat(np.arange(len(start)), rng.integers(4, 8, len(start)))
        member, later = self._bursts(rng.integers(1, 4, len(ring)), HOUR / 2)
        card = rng.integers(self._cards, size=len(ring))[member]
        time = (start[ring] + rng.uniform(0, 6 * HOUR, len(ring)))[member] + later
        account = self._among(len(start), "money_transfer")[ring[member]]
        return _Rows(card, account, time, 50.0 * rng.integers(8, 20, len(member)))

    def _incidents(self, per_card_day: float) -> tuple[Array, Array]:
        """Cards and start times, spread over the period so that every part of it has some."""
        count = max(4, round(self._cards * self._days * per_card_day))
        start = (np.arange(count) + self._rng.random(count)) / count * self._days * DAY
        return self._rng.integers(self._cards, size=count), start

    def _bursts(self, sizes: Array, mean_gap: float) -> tuple[Array, Array]:
        """For each event of bursts of these sizes: its burst, and its time since the start."""
        burst = np.repeat(np.arange(len(sizes)), sizes)
        elapsed = np.r_[0, self._rng.exponential(mean_gap, len(burst)).cumsum()]
        return burst, elapsed[1:] - elapsed[sizes.cumsum() - sizes][burst]

    def _among(self, count: int, *categories: str) -> Array:
        wanted = [list(_CATEGORIES).index(category) for category in categories]
        return self._rng.choice(np.flatnonzero(np.isin(self.category, wanted)), count)

    def _usual(self, merchant: Array) -> Array:
        amounts: Array = _MEDIANS[self.category[merchant]] * self._rng.lognormal(
            0, 0.55, len(merchant)
        )
        return amounts


def _names(prefix: str, numbers: Array) -> pa.Array:
    return pa.array([f"{prefix}{number}" for number in numbers.tolist()], pa.string())
