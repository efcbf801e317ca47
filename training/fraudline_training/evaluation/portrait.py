"""What a release goes by: the importance of its features, and a map of its embeddings."""

from collections.abc import Sequence

import numpy as np
from sklearn.manifold import TSNE
from sklearn.preprocessing import scale

from fraudline_featurestore.kernels.compiled import Array
from fraudline_scoring.insight import Insight
from fraudline_training.evaluation.results import EmbeddingMap, Portrait

_FRAUDS, _GENUINE = 250, 750
_EXPLAINED = 150
"""Of each class, as SHAP values cost milliseconds a row."""
_ORDERS = 4
_MOST_FEATURES = 30
_PERPLEXITY = 30


def sample_of(is_fraud: Array, seed: int) -> Array:
    """Ascending positions."""
    rng = np.random.default_rng(seed)
    frauds, genuine = (rng.permutation(np.flatnonzero(side)) for side in (is_fraud, ~is_fraud))
    frauds = frauds[:_FRAUDS]
    genuine = genuine[: max(_EXPLAINED, len(frauds) * _GENUINE // _FRAUDS)]
    return np.sort(np.concatenate([frauds, genuine]))


def portray(insight: Insight, features: Array, is_fraud: Array, seed: int) -> Portrait:
    rng, each = np.random.default_rng(seed), min(_EXPLAINED, is_fraud.sum(), (~is_fraud).sum())
    rows = [rng.permutation(np.flatnonzero(side))[:each] for side in (is_fraud, ~is_fraud)]
    reasons: dict[str, float] = {}
    by_feature: dict[str, float] = {}
    if shares := insight.shares(features[np.concatenate(rows)], _ORDERS):
        described = insight.release.manifest.features
        reasons = _importance(shares.log_odds, [feature.reason for feature in described])
        by_feature = _importance(shares.log_odds, [feature.name for feature in described])
    strongest = dict(list(by_feature.items())[:_MOST_FEATURES])
    return Portrait(reasons, strongest, _mapped(insight.embedding(features), is_fraud, seed))


def _importance(log_odds: Array, groups: Sequence[str]) -> dict[str, float]:
    """A group's contributions are added up before their size is taken."""
    names, which = np.unique(groups, return_inverse=True)
    sizes = abs(log_odds @ np.eye(len(names))[which]).mean(0)
    return {str(names[k]): round(float(sizes[k]), 5) for k in (-sizes).argsort() if sizes[k]}


def _mapped(embedding: Array, is_fraud: Array, seed: int) -> EmbeddingMap | None:
    values = np.nan_to_num(embedding).astype(np.float64)
    values = values[:, values.std(0) > 1e-9]
    if len(values) <= _PERPLEXITY or values.shape[1] < 2:
        return None
    tsne = TSNE(perplexity=_PERPLEXITY, max_iter=400, random_state=seed)
    x, y = tsne.fit_transform(scale(values)).astype(np.float64).round(2).T.tolist()
    return EmbeddingMap(x, y, is_fraud.tolist())
