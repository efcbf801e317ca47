"""`fraudline explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fraudline_cli import options, remote
from fraudline_cli.console import say
from fraudline_featurestore.errors import InvalidInputError

if TYPE_CHECKING:
    from fraudline_proto.scoring_pb2 import ExplainResponse


def explain(
    transaction_id: Annotated[str, typer.Argument(help="Of a transaction that was scored live.")],
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("explanation.html"),
    target: remote.Target = None,
    tls_ca: remote.TlsCa = None,
    tls_cert: remote.TlsCert = None,
    tls_key: remote.TlsKey = None,
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Draw a decision as a page: the card's timeline, its graph and the contributions."""
    from fraudline_cli.pages.explanation import verdict_of, write_explanation

    if out.suffix.lower() not in (".html", ".htm") or out.is_dir() or not out.parent.is_dir():
        raise InvalidInputError(f"--out {out} must be an .html file in a folder that exists.")
    pems = remote.pems(tls_ca, tls_cert, tls_key)
    if target:
        with remote.connected(target, pems) as client:
            account = client.explain(transaction_id)
    else:
        account = _in_process(home, transaction_id)
    write_explanation(account, out)
    answer = account.record.response
    say(f"{answer.release} said {verdict_of(answer)}, with a score of {answer.score:.4g}.")
    for reason in answer.reasons:
        say(f"  {reason.code}: {reason.text}")
    say(f"The whole account is in {out}.")


def _in_process(home: Path, transaction_id: str) -> ExplainResponse:
    from fraudline_featurestore.workspace import Workspace
    from fraudline_scoring.explanation import Explanations
    from fraudline_server.explain_worker import as_message

    return as_message(Explanations(Workspace(home)).of(transaction_id))
