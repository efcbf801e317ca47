import os

import pytest
from hypothesis import HealthCheck, settings

import fraudline_training  # noqa: F401 (sets OpenMP's policy before anything loads it)
from fraudline_cli.demo import running_gateway
from fraudline_client import Client
from fraudline_featurestore.durable import locked
from tests import services, world

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("FRAUDLINE_")]:
    del os.environ[name]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI may not skip: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Gives the home in which a model was trained. Copy it before changing it."""
    # Workers of pytest-xdist each have a folder of their own inside the run's.
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "trained"
    folder.mkdir(exist_ok=True)

    def home_of(model="gcn_lgbm"):
        with locked(folder / f"{model}.lock"):
            if not (folder / model / "releases.json").exists():
                world.train_into(folder / model, model, {"network_steps": 150})
        return folder / model

    return home_of


@pytest.fixture
def home(trained, tmp_path):
    return world.copy_home(trained(), tmp_path / "home")


@pytest.fixture
def bank(home):
    with world.Bank(home) as bank:
        yield bank


@pytest.fixture(scope="session")
def shared_gateway(trained, tmp_path_factory):
    """The home and address of a gateway for tests that keep to their own ids and cards."""
    home = world.copy_home(trained(), tmp_path_factory.mktemp("served") / "home")
    with running_gateway(home) as (address, _):
        yield home, address


@pytest.fixture
def client(shared_gateway):
    with Client(shared_gateway[1]) as client:
        yield client


@pytest.fixture
def redis(tmp_path):
    services.require("redis-server")
    with services.Redis(tmp_path / "redis") as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def stored_home(request, home):
    """A home whose state is in either store."""
    if request.param == "redis":
        services.move_to_redis(home, request.getfixturevalue("redis").url)
    return home
