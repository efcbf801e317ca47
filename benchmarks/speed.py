"""Times each interface beside its peers, in one run. Nothing else should be running."""

import argparse
from pathlib import Path

from benchmarks import speed_bulk, speed_calls, speed_state
from benchmarks.traffic import Traffic

PARTS = {
    "start": speed_state.start,
    "calls": speed_calls.calls,
    "backfill": speed_bulk.backfill,
    "topology": speed_calls.topology,
    "cards": speed_state.million_cards,
    "materialize": speed_state.materialize,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="Sparkov, as Parquet")
    parser.add_argument("trained", type=Path, help="a workspace trained on it until 2019-11-10")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options = parser.parse_args()
    traffic = Traffic(options.path)
    for part in options.only:
        traffic.rewind()
        print(f"== {part}", flush=True)
        PARTS[part](traffic, options.trained)


if __name__ == "__main__":
    main()
