"""The tabular classifiers of the papers' comparisons, untuned. Two need the `papers` extra."""

import warnings
from importlib.util import find_spec

from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from fraudline_training.evaluation.baselines import standardised

_FOREST = {"n_estimators": 60, "min_samples_leaf": 2}
_BOOSTED = {"n_estimators": 200, "learning_rate": 0.1, "max_depth": 6, "reg_lambda": 5}


def _xgboost(seed):
    from xgboost import XGBClassifier

    return XGBClassifier(**_BOOSTED, random_state=seed)


def _catboost(seed):
    from catboost import CatBoostClassifier

    quiet = {"verbose": 0, "allow_writing_files": False}
    return CatBoostClassifier(**_BOOSTED, **quiet, random_state=seed, thread_count=1)


def _mlp(seed):
    return standardised(MLPClassifier((64, 32), max_iter=30, batch_size=256, random_state=seed))


_CLASSIFIERS = {
    "LightGBM": lambda seed: LGBMClassifier(**_BOOSTED, random_state=seed, n_jobs=1, verbose=-1),
    "XGBoost": _xgboost,
    "CatBoost": _catboost,
    "random forest": lambda seed: RandomForestClassifier(**_FOREST, random_state=seed),
    "extra trees": lambda seed: ExtraTreesClassifier(**_FOREST, random_state=seed),
    "MLP": _mlp,
    "logistic regression": lambda seed: standardised(LogisticRegression(max_iter=1_000)),
}


def installed(names):
    lacking = [n for n in names if n in ("XGBoost", "CatBoost") and not find_spec(n.lower())]
    if lacking:
        print(f"Skipping {' and '.join(lacking)}: pip install 'fraudline[papers]'")
    return [name for name in names if name not in lacking]


def chances(name, seed, features, is_fraud, *others):
    """Fits a classifier, and gives its chances of fraud for each of the other feature arrays."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = _CLASSIFIERS[name](seed).fit(features, is_fraud)
    return [model.predict_proba(other.astype(float))[:, 1].astype(float) for other in others]
