import os
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

import fraudline_training  # noqa: F401 (sets OpenMP's policy before anything loads it)
from fraudline_cli.demo import running_gateway
from fraudline_client import Client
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

    @cache
    def home_of(model="gcn_lgbm"):
        home = tmp_path_factory.mktemp(model) / "home"
        world.train_into(home, model, {"network_steps": 150})
        return home

    return lambda model="gcn_lgbm": home_of(model)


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
