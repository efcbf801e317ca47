"""Triton's configuration of a release: one model for each step, and an ensemble that joins them."""

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as triton

from fraudline_model_repo.manifest import Manifest, Step, Tensor

MAX_BATCH = 4_096
_FIL_PARAMETERS = {
    "model_type": "lightgbm",
    "is_classifier": "true",
    "predict_proba": "true",
    "threshold": "0.5",
}


def step_config(manifest: Manifest, step: Step) -> str:
    config = triton.ModelConfig(name=manifest.step_model(step), max_batch_size=MAX_BATCH)
    if step.kind == "torchscript":
        config.backend = "pytorch"
        # The JIT's optimiser makes the first calls at each new shape slow.
        config.parameters["DISABLE_OPTIMIZED_EXECUTION"].string_value = "true"
    else:
        config.backend = "fil"
        for key, value in _FIL_PARAMETERS.items():
            config.parameters[key].string_value = value
    warmup = config.model_warmup.add(name="zeros", batch_size=1)
    for name, tensor in _bound_inputs(step).items():
        config.input.add(name=name, data_type=triton.TYPE_FP32, dims=tensor.dims)
        zeros = warmup.inputs[name]
        zeros.data_type, zeros.zero_data = triton.TYPE_FP32, True
        zeros.dims.extend(tensor.dims)
    config.output.add(name="output__0", data_type=triton.TYPE_FP32, dims=step.output.dims)
    # No queue delay: a lone request would pay it in full.
    config.dynamic_batching.SetInParent()
    config.instance_group.add(kind=triton.ModelInstanceGroup.KIND_AUTO)
    return text_format.MessageToString(config)


def ensemble_config(manifest: Manifest) -> str:
    config = triton.ModelConfig(
        name=manifest.release, platform="ensemble", max_batch_size=MAX_BATCH
    )
    for tensor in given_tensors(manifest):
        config.input.add(name=tensor.name, data_type=triton.TYPE_FP32, dims=tensor.dims)
    # No others: Triton reports a deadlock if a request leaves out an output that a step reads.
    for step in manifest.steps:
        if step.output in (manifest.steps[-1].inputs[0], manifest.steps[-1].output):
            config.output.add(
                name=step.output.name, data_type=triton.TYPE_FP32, dims=step.output.dims
            )
        config.ensemble_scheduling.step.add(
            model_name=manifest.step_model(step),
            model_version=1,
            input_map={name: tensor.name for name, tensor in _bound_inputs(step).items()},
            output_map={"output__0": step.output.name},
        )
    return text_format.MessageToString(config)


def given_tensors(manifest: Manifest) -> list[Tensor]:
    """Those that no step makes."""
    made = {step.output.name for step in manifest.steps}
    return list(
        {t.name: t for s in manifest.steps for t in s.inputs if t.name not in made}.values()
    )


def _bound_inputs(step: Step) -> dict[str, Tensor]:
    """Both backends bind `name__N` by position."""
    return {f"input__{position}": tensor for position, tensor in enumerate(step.inputs)}
