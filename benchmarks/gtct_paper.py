"""`gtct` with default settings, under its paper's protocol on its paper's file.

This is no authorization-time result: the split is random, and later balances are inputs.
"""

import argparse
from pathlib import Path

from benchmarks.gtct_baselines import WITH_BALANCES_AFTER, network_figures
from benchmarks.splits import at_random, show, studying
from fraudline_training.gtct.recipe import PRESETS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the paper's file of 10,127 transfers")
    parser.add_argument("--seeds", type=int, default=5)
    options, trials = parser.parse_args(), []
    with studying(options.path, WITH_BALANCES_AFTER) as study:
        for seed in range(options.seeds):
            split = at_random(study.rows, 0.15, 0.15, seed)
            trials.append(network_figures(study, split, PRESETS["tuned"], seed))
            show(f"seed {seed}", trials[-1:])
    show("mean", trials)


if __name__ == "__main__":
    main()
