"""Runs a release on a frame, passing once along a history where it can."""

from fraudline_featurestore.frame import Frame
from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.kernels.sequences import slide
from fraudline_model_repo.runtime import Runtime


def run_frame(runtime: Runtime, encoder: Encoder, frame: Frame) -> dict[str, Array]:
    """The tensors of `runtime.run(encoder.encode(frame))`."""
    if runtime.sliding is None:
        return runtime.run(encoder.encode(frame))
    output, network = runtime.sliding
    inputs = encoder.beside_sequence(frame)
    inputs[output] = slide(network, encoder.tokens(frame), frame.at)[:, None]
    return runtime.run(inputs)
