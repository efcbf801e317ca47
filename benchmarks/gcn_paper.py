"""The GCN paper's experiments on Sparkov: under its protocol, or on a time split.

Its protocol is a random 70/30 split, and a graph that has edges from later transactions too.
That is no authorization-time result.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import classifiers
from benchmarks.protocols import PROTOCOLS
from benchmarks.significance import significance
from benchmarks.splits import Split, at_random, by_time, figures, show, studying
from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.kernels import traits
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.progress import silent
from fraudline_training.evaluation.baselines import is_aggregate
from fraudline_training.gcn_lgbm import embedded, fit_network
from fraudline_training.targets import VALIDATION_SHARE
from fraudline_training.trees import fit_trees

CLASSIFIERS = ("LightGBM", "XGBoost", "CatBoost", "random forest", "extra trees", "MLP")
EXPERIMENTS = ("product", "gain", "undersampling", "tests")


class AmountOnly(Encoder):
    """The paper's nodes. Only the embedding that it leads to is of use."""

    def nodes(self, frame):
        return super().nodes(frame) * (np.arange(traits.WIDTH) == traits.LOG_AMOUNT)


@dataclass(frozen=True)
class Side:
    """Some rows, in the order of their frames."""

    is_fraud: Array
    own: Array
    """The features of the transaction alone."""
    plain: Array
    """The paper's eight for its tests: amount, hour, weekday, both places and the population."""
    embedding: Array

    def features(self, with_gcn):
        return np.c_[self.own, self.embedding] if with_gcn else self.own

    def only(self, rows):
        return Side(*(column[rows] for column in vars(self).values()))

    def undersampled(self, fraud_share, rng):
        frauds, genuine = np.flatnonzero(self.is_fraud), np.flatnonzero(~self.is_fraud)
        kept = rng.permutation(genuine)[: round(len(frauds) * (1 / fraud_share - 1))]
        return self.only(np.r_[frauds, kept])


def split_of(rows, protocol, genuine, seed):
    if protocol == "paper":
        split = at_random(rows, 0.7 * VALIDATION_SHARE, 0.3, seed)
    else:
        later = rows.time >= pd.Timestamp(PROTOCOLS["sparkov"].until, tz="UTC")
        earlier = by_time(rows[~later], VALIDATION_SHARE, 0)
        split = Split(earlier.fitted, earlier.held, rows[later])
    shuffled = split.fitted.sample(frac=1, random_state=seed)
    kept = shuffled.is_fraud | ((~shuffled.is_fraud).cumsum() <= genuine)
    return replace(split, fitted=shuffled[kept])


def product(lesson, later, tested, seed):
    """`gcn_lgbm`'s own fit, with all its features."""
    examples, encoder, held = lesson.examples, lesson.encoder, lesson.examples.validation
    network = fit_network(examples, encoder, seed, silent)
    features, unseen = (embedded(rows, encoder, network) for rows in (examples, later))
    for name, width in (("gcn_lgbm", None), ("gcn_lgbm without its GCN", len(encoder.features))):
        trees = fit_trees(features[:, :width], examples, seed, silent)
        validated, scores = (trees.predict(rows[:, :width]) for rows in (features[held], unseen))
        show(name, [figures(examples.is_fraud[held], validated, tested, scores)])


def sides(lesson, later, seed, all_traits):
    """The fitted, the validation and the test rows."""
    encoder = lesson.encoder
    graph = encoder if all_traits else AmountOnly(encoder.spec)
    network = fit_network(lesson.examples, graph, seed, silent)

    def side(examples):
        tabular = examples.gather(lambda frame: encoder.tabular(frame, encoder.nodes(frame)))
        numbers = examples.gather(lambda f: f.extras.numbers[:, : len(encoder.spec.fields.numbers)])
        return Side(
            examples.is_fraud,
            tabular[:, ~is_aggregate(encoder.features)],
            np.c_[tabular[:, :3], numbers],
            embedded(examples, graph, network)[:, len(encoder.features) :],
        )

    earlier, held = side(lesson.examples), lesson.examples.validation
    return earlier.only(~held), earlier.only(held), side(later)


def compare(title, names, fitted, held, unseen, tested, seed):
    for name in names:
        for with_gcn in (False, True):
            features = (side.features(with_gcn) for side in (held, unseen))
            validated, scores = classifiers.chances(
                name, seed, fitted.features(with_gcn), fitted.is_fraud, *features
            )
            label = f"{title}{name}{' + GCN' * with_gcn}"
            show(label, [figures(held.is_fraud, validated, tested, scores)])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", choices=("paper", "time"))
    parser.add_argument("path", type=Path, help="the Sparkov data")
    parser.add_argument("--experiments", choices=EXPERIMENTS, nargs="+", default=EXPERIMENTS)
    parser.add_argument("--classifiers", choices=CLASSIFIERS, nargs="+", default=CLASSIFIERS)
    parser.add_argument("--genuine", type=int, default=150_000, help="the most to fit on")
    parser.add_argument("--fraud-shares", type=float, nargs="+", default=[0.05, 0.2, 0.5])
    parser.add_argument("--all-traits", action="store_true", help="our nodes, not just the amount")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    seed, wanted, names = (
        options.seed,
        options.experiments,
        classifiers.installed(options.classifiers),
    )
    with studying(options.path) as study:
        split = split_of(study.rows, options.protocol, options.genuine, seed)
        lesson = study.lesson(split, hindsight=options.protocol == "paper")
        later = study.examples(split.tested, lesson.encoder.spec)
    for name, rows in vars(split).items():
        print(f"{len(rows):,} rows with {rows.is_fraud.sum():,} frauds are {name}.")
    tested, rng = split.tested.set_index("seq").loc[later.seq], np.random.default_rng(seed)
    if "product" in wanted:
        product(lesson, later, tested, seed)
    fitted, held, unseen = sides(lesson, later, seed, options.all_traits)
    if "gain" in wanted:
        compare("", names, fitted, held, unseen, tested, seed)
    for share in options.fraud_shares if "undersampling" in wanted else ():
        fewer = fitted.undersampled(share, rng)
        compare(f"{share:.0%} fraud, ", names, fewer, held, unseen, tested, seed)
    # The embedding has learned the fitted rows' labels, so only the test rows give a fair test.
    for name, side in (("fitted", fitted), ("test", unseen)) if "tests" in wanted else ():
        even = side.undersampled(0.5, rng)
        show(
            f"Tests on {name} rows", [significance(even.plain, even.embedding, even.is_fraud, rng)]
        )


if __name__ == "__main__":
    main()
