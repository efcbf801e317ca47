"""Runs a release on a frame in this process, passing once along a history where it can."""

import numpy as np

from fraudline_featurestore.frame import Frame
from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.kernels.sequences import slide
from fraudline_model_repo.runtime import EmbeddedRuntime

_ROWS_A_CALL = 1_024


def run_frame(runtime: EmbeddedRuntime, encoder: Encoder, frame: Frame) -> dict[str, Array]:
    """Every tensor that the steps make, as from `runtime.run(encoder.encode(frame))`."""
    if runtime.sliding is None:
        return runtime.run(encoder.encode(frame))
    output, network = runtime.sliding
    inputs = encoder.beside_sequence(frame)
    inputs[output] = slide(network, encoder.tokens(frame), frame.at)[:, None]
    pieces = [
        runtime.run({name: array[first : first + _ROWS_A_CALL] for name, array in inputs.items()})
        for first in range(0, len(frame.at), _ROWS_A_CALL)
    ]
    made = pieces[0].keys() - inputs.keys()
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in made}
