"""All that the past says about a batch of transactions, however it was fetched."""

from dataclasses import dataclass

from fraudline_featurestore.events import Extras
from fraudline_featurestore.kernels.compiled import Array


@dataclass(frozen=True, slots=True)
class Runs:
    events: Array
    """Runs of `cards.EVENT`, each of one account and in time order."""
    local: Array
    """Each event's wall-clock time."""
    depth: Array
    """How many events precede each one in its run."""


@dataclass(frozen=True, slots=True)
class Frame(Runs):
    """Live state and replayed history both yield this, and a model's inputs come from it alone."""

    at: Array
    """Where the transactions to score stand in `events`. The rest has a row for each."""
    activity: Array
    card_profiles: Array
    merchant_profiles: Array
    extras: Extras
    counterparties: Array | None = None
    """[B, K, ...] as `kernels.counterparties` lays it out, for a release with an account graph."""
    card_states: Array | None = None
    """[B, ...] as `store.nodes.card_features` lays it out, for a release that reads them."""

    def only(self, rows: Array, counterparties: Array | None = None) -> Frame:
        """Some of the transactions, with these counterparties."""
        found = self.at, self.activity, self.card_profiles, self.merchant_profiles
        at, activity, cards, merchants = (column[rows] for column in found)
        extras = Extras(self.extras.numbers[rows], self.extras.codes[rows])
        runs = self.events, self.local, self.depth
        states = None if self.card_states is None else self.card_states[rows]
        return Frame(*runs, at, activity, cards, merchants, extras, counterparties, states)
