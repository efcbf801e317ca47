"""Fits the LightGBM trees."""

from typing import Any

import lightgbm
import numpy as np

from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.progress import Progress
from fraudline_training import curves
from fraudline_training.examples import Examples

MOST_TREES = 400
_PATIENCE = 60
_LARGE = 200_000
_PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.07,
    "max_depth": 6,
    "num_leaves": 48,
    "min_data_in_leaf": 20,
    "min_sum_hessian_in_leaf": 0.1,
    "lambda_l2": 5,
    # Without a cap, the first leaves of rare frauds overshoot by orders of magnitude.
    "max_delta_step": 2,
    "feature_fraction": 0.4,
    "max_bin": 127,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
_GRADIENT_SAMPLING = {"data_sample_strategy": "goss", "top_rate": 0.05, "other_rate": 0.1}


def fit_trees(
    features: Array, examples: Examples, seed: int, progress: Progress
) -> lightgbm.Booster:
    """Stops when the validation period's loss does. Calibration later undoes the sampling."""
    advance = progress("Fitting the trees", MOST_TREES)
    parameters: dict[str, Any] = _PARAMETERS | {"seed": seed}
    if len(features) >= _LARGE:
        parameters |= _GRADIENT_SAMPLING
    every_row = lightgbm.Dataset(features, examples.is_fraud, params=parameters)
    fitted, validation = (
        every_row.subset(np.flatnonzero(examples.validation == side).tolist())
        for side in (False, True)
    )
    watched = {"validation": validation} | ({"training": fitted} if curves.are_recorded() else {})

    def note(state: lightgbm.callback.CallbackEnv) -> None:
        advance(1)
        for rows, _, loss, *_ in state.evaluation_result_list or ():
            curves.note(rows, state.iteration + 1, loss)

    return lightgbm.train(
        parameters,
        fitted,
        MOST_TREES,
        valid_sets=list(watched.values()),
        valid_names=list(watched),
        callbacks=[note, lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
