import lightgbm
import numpy as np
import pytest
import torch
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.networks import load_script
from fraudline_model_repo.repository import Repository
from fraudline_scoring.release import Release
from fraudline_training.train import MODELS


@pytest.mark.parametrize("model", MODELS)
def test_configs_fit_tritons_schema_each_other_and_the_files(trained, model):
    root = trained(model) / "model_repo"
    configs = {
        p.parent.name: text_format.Parse(p.read_text(), ModelConfig())
        for p in root.glob("*/config.pbtxt")
    }
    for name, config in configs.items():
        assert config.name == name and (root / name / "1").is_dir()
        inputs = [torch.zeros(3, *tensor.dims) for tensor in config.input]
        if config.backend == "pytorch":
            output = load_script((root / name / "1/model.pt").read_bytes())(*inputs)
            assert [*output.shape] == [3, *config.output[0].dims] and output.dtype == torch.float32
        elif config.backend == "fil":
            trees = lightgbm.Booster(model_file=root / name / "1/model.txt")
            assert np.isfinite(trees.predict(inputs[0].numpy())).all()

    ensemble = configs[f"{model}-1"]
    dims = {tensor.name: list(tensor.dims) for tensor in (*ensemble.input, *ensemble.output)}
    for step in ensemble.ensemble_scheduling.step:
        config = configs[step.model_name]
        assert config.HasField("dynamic_batching") and config.model_warmup
        assert config.max_batch_size == ensemble.max_batch_size
        assert all(dims[step.input_map[t.name]] == list(t.dims) for t in config.input)
        (made,) = config.output
        assert dims.setdefault(step.output_map[made.name], list(made.dims)) == list(made.dims)


def test_releases_are_numbered_in_order(tmp_path):
    for name in ("m-10", "m-9", "other-40"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "manifest.json").touch()
    assert Repository(tmp_path).releases("m") == ["m-9", "m-10"]
    assert Repository(tmp_path).next_release("m") == "m-11"


@pytest.mark.parametrize(
    ("path", "old", "new", "cause"),
    [
        ("gcn_lgbm-1-trees/1/model.txt", b"leaf_value=", b"leaf_value=1", "not the file"),
        ("gcn_lgbm-1/manifest.json", b'"steps"', b'"stops"', "damaged"),
        ("gcn_lgbm-1/manifest.json", b'"count_1h"', b'"count_2h"', "other features"),
        (
            "gcn_lgbm-1/manifest.json",
            b'"key_fingerprint":"',
            b'"key_fingerprint":"0',
            "another workspace",
        ),
    ],
)
def test_a_damaged_or_foreign_release_is_refused(home, path, old, new, cause):
    path = home / "model_repo" / path
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(WorkspaceError, match=cause):
        Release(Workspace(home), "gcn_lgbm-1")
