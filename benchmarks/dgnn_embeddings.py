"""Fits gcn_lgbm with and without dgnn's card states, in a workspace where dgnn is trained."""

import argparse
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.gtct_ablations import replay_tested
from benchmarks.in_process import log_odds
from benchmarks.protocols import PROTOCOLS
from fraudline_featurestore.files.sources import open_files
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.offline.surroundings import surrounded
from fraudline_featurestore.progress import silent
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.lineup import read_manifest
from fraudline_scoring.node_states import node_step
from fraudline_training import gcn_lgbm
from fraudline_training.embeddings import with_embeddings
from fraudline_training.material import Files, gather
from fraudline_training.train import prepare


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", choices=PROTOCOLS)
    parser.add_argument("path", type=Path, help="the data set, as Parquet")
    parser.add_argument("trained", type=Path, help="a workspace with dgnn trained by the protocol")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    protocol, files = PROTOCOLS[options.protocol], Files(partial(open_files, [options.path]))
    rows, workspace = protocol.read(options.path)[1], Workspace(options.trained)
    with (
        gather(workspace, files, protocol.until, clock(), silent) as (db, material),
        gather(workspace, files, None, clock(), silent) as (whole, _),
    ):
        plain = prepare(db, workspace, material, 0, silent)
        start = process_time()
        joined = with_embeddings(plain, silent)
        print(f"The join through Feast took {process_time() - start:.0f} CPU-seconds.", flush=True)
        step = node_step(
            workspace, read_manifest(workspace, joined.encoder.spec.card_states.release)
        )
        replayed = replay_tested(whole, joined, np.flatnonzero(rows.tested))
        seqs, frames = zip(
            *surrounded(whole, workspace, replayed, joined.encoder, step), strict=True
        )
        order = np.concatenate(seqs).argsort()
        for seed in range(options.seeds):
            for name, lesson in {"without": plain, "with": joined}.items():
                fitted = gcn_lgbm.fit(lesson.examples, lesson.encoder, seed, silent)
                held = lesson.examples.only(lesson.examples.validation)
                odds = log_odds(fitted, lesson.encoder, held.frames)
                valid = average_precision_score(held.is_fraud, odds, sample_weight=held.weight)
                odds = log_odds(fitted, lesson.encoder, frames)[order]
                test = average_precision_score(rows.is_fraud[rows.tested], odds)
                print(
                    f"Seed {seed}, {name:7} card states: validation AP {valid:.4f}, "
                    f"test AP {test:.4f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
