"""All that the past says about a batch of transactions, however it was fetched."""

from dataclasses import dataclass

from fraudline_featurestore.events import Extras
from fraudline_featurestore.kernels.compiled import Array


@dataclass(frozen=True, slots=True)
class Frame:
    """Live state and replayed history both yield this, and a model's inputs come from it alone."""

    events: Array
    """Runs of `cards.EVENT`, each of one card and in time order."""
    local: Array
    """Each event's wall-clock time."""
    depth: Array
    """How many events precede each one in its run."""
    at: Array
    """Where the transactions to score stand in `events`. The rest has a row for each."""
    activity: Array
    card_profiles: Array
    merchant_profiles: Array
    extras: Extras
