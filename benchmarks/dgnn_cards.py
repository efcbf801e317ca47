"""Ranks each test day's active cards by dgnn's risk at the day's end, beside trees on aggregates.

The risks are those that the stock `feast materialize` wrote to the offline store.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.accuracy import report, train
from benchmarks.protocols import PROTOCOLS
from fraudline_featurestore.keys import key_text
from fraudline_featurestore.store.nodes import NODE_VIEW
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.lineup import read_lineup, read_manifest
from fraudline_training.trees import _PARAMETERS

DAY = pd.Timedelta(days=1)


def daily_aggregates(raw, rows):
    """A row for each card and day: amounts in all, by night and by category."""
    night = ~rows.time.dt.hour.between(4, 21)
    events = rows.assign(day=rows.time.dt.floor("D"), amount=raw.amt, category=raw.category)
    events = events.assign(night=night, at_night=raw.amt * night, large=raw.amt > 200)
    days = events.groupby(["card", "day"])
    by_category = events.pivot_table("amount", ["card", "day"], "category", ["count", "min", "max"])
    columns = [
        days.amount.agg(["count", "sum", "mean", "median", "std", "min", "max"]),
        days[["night", "at_night", "large"]].agg(["sum", "mean"]),
        by_category,
    ]
    return pd.concat(columns, axis=1).sort_index(), days.is_fraud.max()


def tree_risks(features, is_fraud, fitted, validation):
    """With the product's own tree settings, stopped early on dgnn's validation period."""
    fit, held = (lightgbm.Dataset(features[s], is_fraud[s]) for s in (fitted, validation))
    stopping = lightgbm.early_stopping(100, verbose=False)
    return lightgbm.train(_PARAMETERS, fit, 2_000, [held], callbacks=[stopping]).predict(features)


def stored_risks(workspace, release, index):
    stored = pd.read_parquet(
        workspace.history / NODE_VIEW, columns=["release", "node_key", "cutoff", "risk"]
    )
    stored = stored[stored.release == release].drop_duplicates(["node_key", "cutoff"], keep="last")
    cards, days = (index.get_level_values(k) for k in range(2))
    keys = cards.map({c: key_text(workspace.hasher.key("card", str(c))) for c in cards.unique()})
    asked = pd.MultiIndex.from_arrays([keys, (days + DAY).tz_localize("UTC")])
    return stored.set_index(["node_key", "cutoff"]).risk.loc[asked].to_numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the Sparkov set, as Parquet")
    parser.add_argument("--trained", type=Path, help="a workspace already trained by the protocol")
    options, protocol = parser.parse_args(), PROTOCOLS["sparkov"]
    raw, rows = protocol.read(options.path)
    features, is_fraud = daily_aggregates(raw, rows)
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch) / "home"
        if options.trained:
            shutil.copytree(options.trained, home)
        else:
            train(options.path, protocol, "dgnn", home)
        raw[rows.later].to_parquet(later := Path(scratch) / "later.parquet")
        commands = Path(sys.executable).parent
        subprocess.run([commands / "fraudline", "ingest", later, "--home", home], check=True)
        period = "2019-01-01T00:00:00", (rows.time.max() + DAY).isoformat()
        subprocess.run(
            [commands / "feast", "materialize", *period], cwd=home / "feature_repo", check=True
        )
        workspace = Workspace(home)
        release = read_lineup(workspace).models["dgnn"].active
        start = read_manifest(workspace, release).training.validation_start.date().isoformat()
        risks = {"dgnn": stored_risks(workspace, release, features.index)}

    cards, days = (features.index.get_level_values(k) for k in range(2))
    fitted, tested = days < start, days >= protocol.until
    sides, truth = (fitted, ~fitted & ~tested), is_fraud.to_numpy()
    yesterday = features.reindex(pd.MultiIndex.from_arrays([cards, days - DAY]))
    risks["trees on the day"] = tree_risks(features.to_numpy(float), truth, *sides)
    risks["and on the day before"] = tree_risks(np.c_[features, yesterday], truth, *sides)
    print(f"Testing on {tested.sum():,} card-days, {truth[tested].sum():,} with fraud.")
    for name, risk in risks.items():
        figures = {
            "validation AP": average_precision_score(truth[sides[1]], risk[sides[1]]),
            "AP": average_precision_score(truth[tested], risk[tested]),
            "AUC": roc_auc_score(truth[tested], risk[tested]),
            "mean risk / fraud rate": risk[tested].mean() / truth[tested].mean(),
        }
        report(name, figures)


if __name__ == "__main__":
    main()
