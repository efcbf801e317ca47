import pytest
import trustme
from grpc import StatusCode

from fraudline_cli.demo import running_gateway
from fraudline_client import Client, FraudlineError, tls
from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.workspace import Workspace
from fraudline_server.access import Access, Listener
from tests import world
from tests.world import purchase

TLS = "tls_cert = 'gateway.pem'\ntls_key = 'gateway.pem'\n"
MUTUAL = f"""{TLS}tls_client_ca = 'ca.pem'
score_clients = ['switch.test']
label_clients = ['disputes']
admin_clients = ['ops.test']
"""


@pytest.fixture
def pems(home):
    authority, stranger = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(home / "ca.pem")
    for name, cert in {
        "gateway": authority.issue_cert("127.0.0.1"),
        "switch": authority.issue_cert("switch.test"),
        "disputes": authority.issue_cert("unlisted.test", common_name="disputes"),
        "ops": authority.issue_cert("ops.test"),
        "forged": stranger.issue_cert("switch.test"),
    }.items():
        cert.private_key_and_cert_chain_pem.write_to_path(home / f"{name}.pem")
    return lambda name=None: tls(home / "ca.pem", *[home / f"{name}.pem"] * (2 if name else 0))


def outcome(call):
    try:
        call()
    except FraudlineError as error:
        return error.code()
    return StatusCode.OK


def test_each_certificate_has_its_own_rights(home, pems):
    calls = {
        "score": lambda client: client.score(**purchase()),
        "batch": lambda client: client.score_batch([purchase()]),
        "stream": lambda client: list(client.score_stream([purchase()])),
        "backfill": lambda client: client.backfill(world.table_of([purchase()])),
        "label": lambda client: client.report_labels([{"transaction_id": "p1", "is_fraud": True}]),
        "record": lambda client: client.get_decision("p1"),
        "model": lambda client: client.get_model(),
    }
    allowed = {
        "switch": {"score", "batch", "stream", "backfill", "model"},
        "disputes": {"label", "model"},
        "ops": {"record", "model"},
    }
    (home / "fraudline.toml").write_text(MUTUAL)
    with running_gateway(home) as (address, _):
        for name, rights in allowed.items():
            with Client(address, credentials=pems(name)) as client:
                assert {key: outcome(lambda: call(client)) for key, call in calls.items()} == {  # noqa: B023
                    key: StatusCode.OK if key in rights else StatusCode.PERMISSION_DENIED
                    for key in calls
                }
                # An empty id is refused before a worker has to start.
                assert outcome(lambda: client.explain("")) == (
                    StatusCode.INVALID_ARGUMENT if name == "ops" else StatusCode.PERMISSION_DENIED
                )
        for credentials in (None, pems(), pems("forged")):
            with Client(address, credentials=credentials, timeout=0.5) as client:
                assert outcome(client.get_model) in (
                    StatusCode.UNAVAILABLE,
                    StatusCode.DEADLINE_EXCEEDED,
                )


@pytest.mark.parametrize(
    ("settings", "host", "cause"),
    [
        ("", "0.0.0.0", "--insecure"),
        (TLS, "0.0.0.0", "client certificates"),
        ("tls_cert = 'gateway.pem'", "127.0.0.1", "both"),
        (f"{TLS}score_clients = ['*']", "127.0.0.1", "goes together"),
        (f"{TLS}tls_client_ca = 'ca.pem'", "127.0.0.1", "goes together"),
    ],
)
def test_half_set_up_access_is_refused(home, pems, settings, host, cause):
    (home / "fraudline.toml").write_text(settings)
    with pytest.raises(InvalidInputError, match=cause):
        Access(Workspace(home), Listener(host))
