"""Checks a release's decisions on a device against the CPU's, and times its networks there.

It needs PyTorch, NumPy and a bundle from `benchmarks.gpu_bundle`. It fails if float32 changes
more than 0.01% of the decisions, and says whether the setting `half_precision` is safe.
"""

import argparse
import json
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from fraudline_model_repo.networks import load_script

GOAL = 500_000
"""Transactions a second, on an H100."""
LEAST_AGREEMENT = 0.9999
CHECK_BATCH = 1_024


class Chain:
    """A release's steps, with their tensors staying on the device, as in a Triton ensemble."""

    def __init__(self, bundle, device, half):
        self.device, self.steps = device, []
        for step in json.loads(str(bundle["manifest"]))["steps"]:
            dtype = torch.float16 if half and step["slides"] else torch.float32
            module = load_script(bundle[f"step.{step['name']}"].tobytes(), device).to(dtype)
            self.steps.append((step, module, dtype))

    def __call__(self, inputs):
        """From host memory to host memory, so that a timing includes both copies."""
        tensors = {name: tensor.to(self.device) for name, tensor in inputs.items()}
        with torch.inference_mode(), torch.jit.optimized_execution(False):
            for step, module, dtype in self.steps:
                output = module(*(tensors[given["name"]].to(dtype) for given in step["inputs"]))
                tensors[step["output"]["name"]] = output
        return output.cpu().numpy().astype(float)


def parity(chain, bundle, inputs):
    """The largest difference in score, and the share of equal decisions."""
    expected, thresholds = bundle["scores"], bundle["thresholds"]
    pieces = zip(*(tensor.split(CHECK_BATCH) for tensor in inputs.values()), strict=True)
    chances = np.concatenate([chain(dict(zip(inputs, piece, strict=True))) for piece in pieces])
    platt = json.loads(str(bundle["manifest"]))["calibration"]
    logits = np.diff(np.log(chances + 1e-30))[:, 0]
    scores = 1 / (1 + np.exp(-platt["slope"] * logits - platt["intercept"]))
    same = thresholds.searchsorted(scores, "right") == thresholds.searchsorted(expected, "right")
    return np.abs(scores - expected).max(), same.mean()


def throughput(chain, inputs, size, seconds):
    batch = {name: tensor[torch.arange(size) % len(tensor)] for name, tensor in inputs.items()}
    if chain.device != "cpu":
        batch = {name: tensor.pin_memory() for name, tensor in batch.items()}
    chain(batch)
    calls, start = 0, perf_counter()
    while not calls or perf_counter() - start < seconds:
        chain(batch)
        calls += 1
    return calls * size / (perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 64, 1_024, 4_096])
    parser.add_argument("--seconds", type=float, default=2, help="for each batch size")
    parser.add_argument("--half", action="store_true", help="try float16 on the CPU too")
    options = parser.parse_args()
    bundle, device = dict(np.load(options.bundle)), options.device
    inputs = {k[6:]: torch.from_numpy(v) for k, v in bundle.items() if k.startswith("input.")}
    name = "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(f"{len(bundle['scores']):,} rows on {name}. The goal is {GOAL:,} a second on an H100.")
    passed = {}
    for half in (False, True) if options.half or device != "cpu" else (False,):
        chain = Chain(bundle, device, half)
        difference, agreement = parity(chain, bundle, inputs)
        passed[half] = agreement >= LEAST_AGREEMENT
        print(
            f"float{16 if half else 32}: scores within {difference:.1e}, {agreement:.3%} of "
            f"decisions equal: {'fit' if passed[half] else 'not fit'} to serve"
        )
        for size in options.batches:
            rate = throughput(chain, inputs, size, options.seconds)
            print(f"  batches of {size:5,}: {rate:9,.0f} transactions a second")
    sys.exit(not passed[False])


if __name__ == "__main__":
    main()
