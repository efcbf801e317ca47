"""Section 6 of the GCN paper: whether an embedding adds anything to a logistic regression."""

import numpy as np
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import scale

PERMUTATIONS = 100


def significance(plain, embedding, is_fraud, rng):
    """The likelihood-ratio test, its null distribution by permutation, and the partial F-test."""
    plain, added = scale(plain.astype(float)), _independent(scale(embedding.astype(float)))
    both, (rows, freedom) = np.c_[plain, added], added.shape

    def fit(features):
        model = LogisticRegression(alpha=0, solver="newton-cholesky").fit(features, is_fraud)
        chances = model.predict_proba(features)[:, 1]
        return 2 * log_loss(is_fraud, chances, normalize=False), roc_auc_score(is_fraud, chances)

    (deviance, auc), (remaining, better_auc) = fit(plain), fit(both)
    ratio = deviance - remaining
    null = np.array(
        [deviance - fit(np.c_[plain, rng.permutation(added)])[0] for _ in range(PERMUTATIONS)]
    )
    r2, better_r2 = (LinearRegression().fit(x, is_fraud).score(x, is_fraud) for x in (plain, both))
    return {
        "rows": rows,
        "degrees of freedom": freedom,
        "likelihood ratio": ratio,
        "chi-squared p": stats.chi2.sf(ratio, freedom),
        "null mean": null.mean(),
        "null deviation": null.std(ddof=1),
        "permutation p": (1 + (null >= ratio).sum()) / (1 + PERMUTATIONS),
        "F": (better_r2 - r2) / freedom / ((1 - better_r2) / (rows - both.shape[1] - 1)),
        "R2 gain": better_r2 - r2,
        "AUC gain": better_auc - auc,
    }


def _independent(columns):
    """Units that never change sign are linear in each other, and add no degree of freedom."""
    axes, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return axes[:, sizes > 1e-5 * sizes[0]] * np.sqrt(len(columns))
