"""The Compose file, with its commands run as processes, and the client installed alone."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pyarrow.parquet as pq
import pytest

from fraudline_client import Client
from tests import services, world
from tests.services import ROOT
from tests.world import eventually, purchase


def compose(profile):
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    services.require(program[0])
    command = [*program, "-f", ROOT / "docker/compose.yaml", "--profile", profile, "config"]
    environment = os.environ | {"TRITON_IMAGE": "tritonserver"}
    output = subprocess.check_output([*command, "--format", "json"], env=environment)
    return json.loads(output)["services"]


@pytest.mark.parametrize("profile", ["cpu", "gpu"])
def test_a_profile_has_one_triton_and_publishes_on_loopback_only(profile):
    found = compose(profile)
    assert set(found) == {"gateway", "refresh", "redis", f"triton-{profile}"}
    ports = [port for service in found.values() for port in service.get("ports", ())]
    assert ports and {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_the_compose_commands_work_together_and_the_smoke_script_passes(home, tmp_path):
    services.require("redis-server")
    found, ports = compose("cpu"), [services.free_port() for _ in range(3)]
    environment = os.environ | {"FRAUDLINE_HOME": str(home), "PATH": f"{world.BIN}:{os.defpath}"}
    environment["FRAUDLINE_TRITON_TIMEOUT"] = "5"
    for name, value in found["gateway"]["environment"].items():
        environment[name] = value.replace("redis:6379", f"127.0.0.1:{ports[0]}")
    flags = [flag.replace("/workspace", str(home)) for flag in found["triton-cpu"]["command"][1:]]
    redis = [
        *found["redis"]["command"],
        "--bind",
        "127.0.0.1",
        "--port",
        ports[0],
        "--dir",
        tmp_path,
    ]
    with ExitStack() as stack:
        stack.enter_context(services.Server(redis, ports[0]))
        subprocess.run(["fraudline", "rebuild"], env=environment, check=True)
        triton = stack.enter_context(services.Triton(home, *flags))
        clients = []
        for port in ports[1:]:
            local = {"0.0.0.0": "127.0.0.1", "50051": port, "triton:8001": triton.address}
            command = [local.get(word, word) for word in found["gateway"]["command"]]
            gateway = stack.enter_context(services.Server(command, port, env=environment))
            clients.append(stack.enter_context(Client(gateway.address)))
        first = clients[0].score(**purchase())
        assert clients[1].score(**purchase()) == first and not first.fallback

        refresh = subprocess.Popen(found["refresh"]["command"], env=environment)
        stack.callback(refresh.kill)
        ids = map(str, range(10**6))
        eventually(lambda: not clients[1].score(**purchase(next(ids), 30)).stale)
        assert refresh.poll() is None

        pq.write_table(world.table_of(world.later()), rows := tmp_path / "rows.parquet")
        smoke = [ROOT / "docker/triton_smoke.py", rows, "--home", home, "--triton", triton.address]
        said = subprocess.check_output([sys.executable, *smoke], env=environment, text=True)
        assert "100.000% of decisions equal" in said


def test_the_client_installs_alone_and_scores_and_backfills(shared_gateway, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", tmp_path]
    subprocess.run([*pip, "--constraint", ROOT / "constraints.txt", ROOT / "clients"], check=True)
    assert not {path.name for path in tmp_path.iterdir()} & {"torch", "feast", "lightgbm", "numba"}
    program = f"""
import datetime, sys
sys.path.insert(0, {str(tmp_path)!r})
import pyarrow, fraudline_client
row = {purchase("alone", card_id="alone")!r}
with fraudline_client.Client({shared_gateway[1]!r}) as client:
    backfilled = client.backfill(pyarrow.Table.from_pylist([row]))
    print([client.score(**row).score] == backfilled["score"].to_pylist())
"""
    assert subprocess.check_output([sys.executable, "-I", "-S", "-c", program]) == b"True\n"
