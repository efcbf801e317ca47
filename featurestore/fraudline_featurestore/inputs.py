"""What a release needs of a transaction, and how a frame becomes the arrays that it runs on."""

from datetime import timedelta

import numpy as np
from pydantic import BaseModel, ConfigDict

from fraudline_featurestore.events import category_code
from fraudline_featurestore.fields import Fields
from fraudline_featurestore.frame import Frame, Runs
from fraudline_featurestore.kernels import extras, graph, merchants, sequences, tabular, traits
from fraudline_featurestore.kernels.calendar import micros
from fraudline_featurestore.kernels.catalogue import Feature
from fraudline_featurestore.kernels.compiled import Array

SEQUENCE = "sequence"
"""The input that holds an account's latest tokens."""


class AccountGraph(BaseModel):
    """What a release reads of the merchants around a card."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    neighbours: int
    state_width: int
    """Of the node states that the release's node step computes. 0 if it has none."""


class WindowGraph(BaseModel):
    """How a release cuts history into the graphs from which it computes card states."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    window: timedelta
    neighbours: int
    """How many cards of like behaviour a card hears from."""


class CardStates(BaseModel):
    """The states of cards that a release reads."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    width: int
    release: str | None = None
    """The release that computes them, if that is another."""


class InputSpec(BaseModel):
    """Learned in training and pinned in the release."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    fields: Fields
    required: tuple[str, ...]
    """The event columns that training always had."""
    label_delay: timedelta | None
    """How late labels came in training. Without it, no feature reads a label."""
    categories: tuple[str, ...]
    norms: tuple[tuple[tuple[float, ...], ...], ...]
    """For `traits.describe`: each of `categories`, then any other."""
    risks: dict[str, dict[str, float]]
    """For each of `fields.categories`, the known values and their log fraud lift."""
    time_scales: tuple[timedelta, ...]
    """One for each relation of the graph."""
    hindsight: bool = False
    """The graph has edges from later events too, so the release can only backfill."""
    account_graph: AccountGraph | None = None
    """With it, the release takes sequences and counterparties, not the time-kernel graph."""
    window_graph: WindowGraph | None = None
    card_states: CardStates | None = None
    """With them, the card's risk and state are the last of the tabular features."""


def fraud_window_delay(label_delay: timedelta | None) -> int:
    """The delay as the merchant kernel takes it."""
    if label_delay is None:
        return merchants.NO_LABELS
    return min(micros(label_delay), merchants.LONGEST_DELAY)


def caller_name(column: str) -> str:
    """How a request spells an event column. Dates travel as text, among the categories."""
    kind, _, name = column.partition(".")
    if name:
        return f'{"numbers" if kind == "numbers" else "categories"}["{name}"]'
    return f"{column}_id" if column in ("card", "merchant") else column


class Encoder:
    def __init__(self, spec: InputSpec) -> None:
        self.spec = spec
        self.label_delay = fraud_window_delay(spec.label_delay)
        self._scales = np.array([micros(scale) for scale in spec.time_scales], np.float64)
        self._ahead = graph.NEIGHBOURS * spec.hindsight

        codes = np.array([category_code(category) for category in spec.categories], np.int64)
        order = np.argsort(codes)
        self._codes = codes[order]
        self._norms = np.array(spec.norms, np.float32)[[*order, -1]]
        self._ranks = np.r_[order, np.iinfo(np.int32).max]
        self.window = micros(spec.window_graph.window) if spec.window_graph else 0

        fields = spec.fields
        places = fields.distance or ()
        # Coordinates would only let the trees tell cardholders apart.
        plain = [name for name in fields.numbers if name not in places]
        self._plain = np.array([fields.numbers.index(name) for name in plain], np.int64)
        self._dates = np.arange(len(fields.numbers), len(fields.numeric_columns))
        self._places = np.array([fields.numbers.index(name) for name in places], np.int64)
        risks = sorted(
            (position << 32 | category_code(value), risk)
            for position, name in enumerate(fields.categories)
            for value, risk in spec.risks[name].items()
        )
        self._known_codes = np.array([code for code, _ in risks], np.int64)
        self._risks = np.array([*(risk for _, risk in risks), 0.0])
        self.features = (*tabular.FEATURES, *merchants.FEATURES, *_field_features(fields, plain))
        self._states_at = len(self.features)
        if spec.card_states:
            self.features += _state_features(spec.card_states.width)

    def encode(self, frame: Frame) -> dict[str, Array]:
        """`tabular` [B, T], and the graph's `neighbours` [B, R, N, F] and `weights` [B, R, N]."""
        nodes = self.nodes(frame)
        if self.spec.account_graph:
            windows = sequences.stretches(self.tokens(frame), frame.at, 1)
            return {SEQUENCE: windows, **self.beside_sequence(frame)}
        if not self.spec.time_scales:
            return {"tabular": self.tabular(frame, nodes)}
        neighbours, weights = graph.neighbourhoods(nodes, self.edge_weights(frame), frame.at)
        return {"tabular": self.tabular(frame, nodes), "neighbours": neighbours, "weights": weights}

    def beside_sequence(self, frame: Frame) -> dict[str, Array]:
        """The other inputs of a release with an account graph."""
        assert frame.counterparties is not None
        own = self.tabular(frame, self.nodes(frame))
        return {"tabular": own, "counterparties": frame.counterparties}

    def tokens(self, runs: Runs) -> Array:
        described = self.describe(runs.events, runs.local)
        return sequences.tokenise(runs.events, runs.local, runs.depth, described, self._codes)

    def nodes(self, frame: Frame) -> Array:
        return self.describe(frame.events, frame.local)

    def describe(self, events: Array, local: Array) -> Array:
        return traits.describe(events, local, self._codes, self._norms)

    def category_ranks(self, events: Array) -> Array:
        """0 for the commonest category. An unknown one comes after all."""
        ranks: Array = self._ranks[traits.find_all(self._codes, events)]
        return ranks

    def edge_weights(self, frame: Frame) -> Array:
        return graph.edge_weights(frame.events, frame.depth, self._scales, self._ahead)

    def tabular(self, frame: Frame, nodes: Array) -> Array:
        out = np.empty((len(frame.at), len(self.features)), np.float32)
        past = frame.events, frame.local, nodes, frame.depth, frame.at
        tabular.fill(*past, frame.card_profiles, frame.merchant_profiles, out)
        start, end = len(tabular.FEATURES), len(tabular.FEATURES) + len(merchants.FEATURES)
        out[:, start:end] = frame.activity
        if end < self._states_at:
            own = frame.extras.numbers, frame.extras.codes, frame.local[frame.at]
            layout = self._plain, self._dates, self._places, self._known_codes, self._risks
            extras.fill(*own, *layout, out, end)
        if self.spec.card_states:
            assert frame.card_states is not None
            out[:, self._states_at :] = frame.card_states
        return out


def _state_features(width: int) -> tuple[Feature, ...]:
    pattern = "CARD_NETWORK", "The card's past, and that of the merchants and cards around it"
    risk = Feature("card_risk", "CARD_RISK", "The card's risk was {value} at the last refresh")
    return risk, *(Feature(f"card_state_{k}", *pattern) for k in range(width))


def _field_features(fields: Fields, plain: list[str]) -> list[Feature]:
    def feature(kind: str, name: str, text: str) -> Feature:
        inert = name.replace("{", "{{").replace("}", "}}")
        return Feature(f"{kind}.{name}", f"FIELD_{name.upper()}", text.replace("$", inert))

    distance = Feature("distance", "DISTANCE", "{value} km from the cardholder's address")
    return [
        *(feature("numbers", name, "$ is {value}") for name in plain),
        *(feature("age", name, "{value} years since $") for name in fields.dates),
        *([distance] if fields.distance else []),
        *(feature("categories", name, "The value of $") for name in fields.categories),
    ]
