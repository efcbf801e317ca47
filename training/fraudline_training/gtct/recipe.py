"""How the network is trained, and which of its parts are there."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Recipe:
    steps: int | None = 4_000
    """Training ends after this many steps or `epochs`, whichever comes first."""
    epochs: int = 30
    batch: int = 512
    """Events a step, in stretches of one account's history."""
    learning_rate: float = 2e-3
    weight_decay: float = 0.2
    dropout: float = 0.3
    fraud_share: float = 0.25
    """The share of a batch's stretches that is drawn from those with a fraud."""
    hard_share: float = 0.25
    """The share that is drawn by how wrong the network last was about their genuine rows."""
    checks: int = 5
    """How often the validation rows are scored."""
    patience: int = 3
    criterion: Literal["average_precision", "auc"] = "average_precision"
    temperature: float = 0.5
    contrast: float = 0.4
    """Lambda, the weight of InfoNCE."""
    contrast_share: float = 0.25
    """The share of a batch that gets a second view."""
    dates: bool = False
    """Whether tokens show the month and the day of the month."""
    temporal: bool = True
    graph: bool = True


PRESETS = {
    "tuned": Recipe(),
    # Table 4, with section 3.9.3's early stopping.
    "paper": Recipe(
        steps=None,
        epochs=50,
        batch=128,
        learning_rate=1e-4,
        weight_decay=0.01,
        dropout=0.3,
        fraud_share=0,
        hard_share=0,
        checks=50,
        patience=7,
        criterion="auc",
        contrast_share=1,
        dates=True,
    ),
}
