"""Times each interface beside its peers, in one run. Nothing else should be running."""

from benchmarks import speed_bulk, speed_calls, speed_devices, speed_state
from benchmarks.traffic import chosen_parts

PARTS = {
    "start": speed_state.start,
    "calls": speed_calls.calls,
    "backfill": speed_bulk.backfill,
    "topology": speed_calls.topology,
    "devices": speed_devices.devices,
    "cards": speed_state.million_cards,
    "materialize": speed_state.materialize,
}


def main():
    for part, traffic, trained in chosen_parts(__doc__, PARTS):
        part(traffic, trained)


if __name__ == "__main__":
    main()
