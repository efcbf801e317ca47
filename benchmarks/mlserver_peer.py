"""MLServer with its LightGBM runtime: the stock stack's trees, and no features or state."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
from tritonclient.grpc import service_pb2, service_pb2_grpc

from benchmarks.peers import ALL_FEATURES, stock_trees
from fraudline_model_repo.older_python import VERSIONS, older_python, pip_install
from tests.services import ROOT, Server, free_port

TOOLS = ROOT / ".tools/mlserver"


def install():
    """In a virtual environment of its own, as it needs an older Python and older libraries."""
    if not (TOOLS / "bin/mlserver").exists():
        python = older_python() or sys.exit(f"MLServer needs Python {' or '.join(VERSIONS)}")
        python.make_environment(TOOLS)
        pip_install(TOOLS, "mlserver==1.7.1", "mlserver-lightgbm==1.7.1")


def request(rows):
    values = np.random.default_rng(0).normal(size=(rows, ALL_FEATURES)).astype(np.float32)
    tensor = {"name": "rows", "datatype": "FP32", "shape": values.shape}
    return service_pb2.ModelInferRequest(
        model_name="trees", inputs=[tensor], raw_input_contents=[values.tobytes()]
    )


@contextmanager
def running_mlserver():
    """Yields its inference method. It runs without worker processes, which is its fastest."""
    install()
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        stock_trees().save_model(folder / "model.bst")
        ports = {"grpc_port": port, "http_port": free_port(), "metrics_endpoint": None}
        settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, **ports}
        model = {"name": "trees", "implementation": "mlserver_lightgbm.LightGBMModel"}
        (folder / "settings.json").write_text(json.dumps(settings))
        (folder / "model-settings.json").write_text(json.dumps(model))
        quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with (
            Server([TOOLS / "bin/mlserver", "start", folder], port, env={}, **quiet) as server,
            grpc.insecure_channel(server.address) as channel,
        ):
            stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
            while not stub.ServerReady(service_pb2.ServerReadyRequest()).ready:
                time.sleep(0.1)
            time.sleep(2)
            yield stub.ModelInfer
