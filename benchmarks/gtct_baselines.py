"""The GTCT paper's baseline table, and its sweep of tau and lambda, on a 70/15/15 split.

The paper's split is stratified and random, so it is no authorization-time result.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from scipy.special import expit

from benchmarks import classifiers
from benchmarks.in_process import log_odds, replayed_log_odds
from benchmarks.splits import at_random, by_time, figures, show, studying
from fraudline_featurestore.files.layouts import TRANSFERS
from fraudline_featurestore.progress import silent
from fraudline_training.gtct import fit as gtct
from fraudline_training.gtct.recipe import PRESETS

BASELINES = ("logistic regression", "random forest", "XGBoost")
NETWORKS = {
    "transformer only": {"graph": False, "contrast": 0},
    "GAT only": {"temporal": False, "contrast": 0},
    "gtct": {},
}
SWEEP = {
    "tau 0.5, lambda 0.4": {},
    **{f"tau {tau}": {"temperature": tau} for tau in (0.2, 1.0)},
    **{f"lambda {weight}": {"contrast": weight} for weight in (0, 0.1, 0.7)},
}
WITH_BALANCES_AFTER = TRANSFERS.model_copy(
    update={"name": "paper", "numbers": (*TRANSFERS.numbers, "newbalanceOrig", "newbalanceDest")}
)


def network_figures(study, split, recipe, seed):
    fitted, lesson = gtct.fit(study.lesson(split), seed, silent, recipe)
    held, tested = lesson.examples, split.tested.sort_values("seq")
    validated = log_odds(fitted, lesson.encoder, held.frames)
    odds = replayed_log_odds(study.db, lesson, fitted, study.replayed(tested, lesson.encoder))
    return figures(held.is_fraud, expit(validated), tested, expit(odds))


def baseline_figures(study, split, names, seed):
    """On the tabular features that the networks get too."""
    lesson = study.lesson(split)
    earlier, encoder = lesson.examples, lesson.encoder
    later, held = study.examples(split.tested, encoder.spec), earlier.validation
    features, unseen = (
        rows.gather(lambda frame: encoder.tabular(frame, encoder.nodes(frame)))
        for rows in (earlier, later)
    )
    tested = split.tested.set_index("seq").loc[later.seq]
    for name in names:
        validated, scores = classifiers.chances(
            name, seed, features[~held], earlier.is_fraud[~held], features[held], unseen
        )
        yield name, figures(earlier.is_fraud[held], validated, tested, scores)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=("table", "sweep"))
    parser.add_argument("protocol", choices=("paper", "time"))
    parser.add_argument("path", type=Path, help="for `paper`, its file of 10,127 transfers")
    parser.add_argument("--rows", type=int, help="use only this many, the earliest")
    parser.add_argument("--steps", type=int, default=100, help="for each network")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args(arguments)
    is_table, is_papers = options.experiment == "table", options.protocol == "paper"
    baselines, trials = classifiers.installed(BASELINES * is_table), defaultdict(list)
    with studying(options.path, WITH_BALANCES_AFTER if is_papers else None) as study:
        rows = study.rows.sort_values(["time", "seq"])[: options.rows].sort_values("seq")
        for seed in range(options.seeds):
            split = at_random(rows, 0.15, 0.15, seed) if is_papers else by_time(rows, 0.15, 0.15)
            for name, found in baseline_figures(study, split, baselines, seed) if is_table else ():
                trials[name].append(found)
            for name, changes in (NETWORKS if is_table else SWEEP).items():
                recipe = replace(PRESETS["tuned"], steps=options.steps, **changes)
                trials[name].append(network_figures(study, split, recipe, seed))
    print(f"Testing on {len(split.tested):,} rows with {split.tested.is_fraud.sum():,} frauds.")
    for name, found in trials.items():
        show(name, found)


if __name__ == "__main__":
    main()
