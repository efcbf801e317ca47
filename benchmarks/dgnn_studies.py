"""Refits dgnn with other windows, with fewer labels, and without pre-training or edges.

Where the data has cards it measures their risk by day, and else the score of transactions.
"""

import argparse
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from time import process_time

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.gtct_ablations import replay_tested
from benchmarks.in_process import log_odds, replayed_log_odds
from benchmarks.protocols import PROTOCOLS
from fraudline_featurestore.files.sources import open_files
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.offline.card_states import replay_cards
from fraudline_featurestore.offline.window_graphs import GraphStep
from fraudline_featurestore.progress import silent
from fraudline_featurestore.settings import Settings
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.networks import load_network
from fraudline_training.dgnn import fit as dgnn
from fraudline_training.dgnn.network import STATE_WIDTH
from fraudline_training.fitted import torchscript
from fraudline_training.material import Files, gather
from fraudline_training.scarce import with_few_labels
from fraudline_training.train import prepare

PARTS = ("nothing", "graph", "contrastive")


def card_days(lesson, whole, rows):
    """Returns a function from a seed to the validation and test average precisions."""
    workspace, calendar = lesson.workspace, lesson.workspace.calendar
    start = lesson.targets.validation_start.replace(tzinfo=None)
    rows = rows[(rows.time >= start) & (rows.tested | ~rows.later)]
    times = rows.time.dt.as_unit("us").to_numpy().astype(np.int64)
    keys = {card: workspace.hasher.key("card", str(card)) for card in rows.card.unique()}
    rows = rows.assign(card=rows.card.map(keys), end=calendar.cutoffs(calendar.local(times), 1))
    days = rows.groupby(["card", "end"])[["is_fraud", "tested"]].max().reset_index()

    def measure(seed):
        spec, labelled = with_few_labels(lesson, workspace.settings.network_label_share, seed)
        encoder = dgnn.graph_encoder(spec, lesson)
        network = load_network(torchscript(dgnn.fit_cards(lesson, encoder, labelled, seed, silent)))
        asked = days.card.to_numpy(), days.end.to_numpy()
        risks = replay_cards(whole, workspace, GraphStep(network, encoder, STATE_WIDTH), *asked)[
            :, 0
        ]
        sides = ~days.tested, days.tested
        return [average_precision_score(days.is_fraud[side], risks[side]) for side in sides]

    return measure


def transactions(lesson, whole, rows):
    replayed = replay_tested(whole, lesson, np.flatnonzero(rows.tested))

    def measure(seed):
        fitted, held = dgnn.fit(lesson, seed, silent)
        odds, examples = log_odds(fitted, held.encoder, held.examples.frames), held.examples
        tested = replayed_log_odds(whole, held, fitted, replayed)
        return [
            average_precision_score(examples.is_fraud, odds, sample_weight=examples.weight),
            average_precision_score(rows.is_fraud[rows.tested], tested),
        ]

    return measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", choices=PROTOCOLS)
    parser.add_argument("path", type=Path, help="the data set, as Parquet")
    parser.add_argument("--windows", nargs="+", default=["1h"])
    parser.add_argument("--shares", type=float, nargs="+", default=[1])
    parser.add_argument("--without", choices=PARTS, nargs="+", default=["nothing"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--steps", type=int, help="network_steps")
    options = parser.parse_args()
    protocol, files = PROTOCOLS[options.protocol], Files(partial(open_files, [options.path]))
    rows = protocol.read(options.path)[1]
    with tempfile.TemporaryDirectory() as home:
        workspace = Workspace(Path(home))
        with (
            gather(workspace, files, protocol.until, clock(), silent) as (db, material),
            gather(workspace, files, None, clock(), silent) as (whole, _),
        ):
            lesson = prepare(db, workspace, material, 0, silent)
            measure = (card_days if material.schema.card_id else transactions)(lesson, whole, rows)
            for window, share, part in product(options.windows, options.shares, options.without):
                workspace.settings = Settings(
                    graph_window=window,
                    network_label_share=share,
                    network_without=() if part == "nothing" else (part,),
                    network_steps=options.steps,
                )
                start = process_time()
                valid, test = np.transpose([measure(seed) for seed in range(options.seeds)])
                print(
                    f"{window:>4} windows, {share:4.0%} of labels, without {part:12}"
                    f"validation AP {valid.mean():.4f}, test AP {test.mean():.4f} "
                    f"({test.min():.4f} to {test.max():.4f}), "
                    f"{(process_time() - start) / options.seeds:.0f} CPU-seconds each",
                    flush=True,
                )


if __name__ == "__main__":
    main()
