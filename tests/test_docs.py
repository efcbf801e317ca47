"""The manual stays true: its settings, its links, and the commands that it shows."""

import os
import re
import subprocess
import sys
from datetime import timedelta

import pytest

from fraudline_cli.demo import running_gateway
from fraudline_featurestore.settings import Settings
from tests import world
from tests.services import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def spelled(value):
    if isinstance(value, tuple):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, timedelta):
        return f'"{value.days}d"' if value.days else f'"{value.seconds // 3_600}h"'
    return f'"{value}"' if isinstance(value, str) else str(value).lower()


def settings_rows():
    for name, field in Settings.model_fields.items():
        default = "" if field.default is None else f"`{spelled(field.default)}`"
        yield f"| `{name}` | {default} | {' '.join(field.description.split())} |"


def test_the_table_of_settings_is_the_codes():
    shown = re.findall(r"^\| `.*", (ROOT / "docs/settings.md").read_text(), re.M)
    assert shown == list(settings_rows()), "\n".join(settings_rows())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S
    )


def test_the_quick_start_and_the_python_examples_run(tmp_path):
    def run(*command):
        environment = os.environ | {"PATH": f"{world.BIN}:{os.environ['PATH']}"}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    _install, *steps = blocks("quickstart.md", "sh")
    assert "gcn_lgbm-1 is active" in run("bash", "-ec", "\n".join(steps))
    pages = "quickstart.md", "api.md", "architecture.md"
    program = "\n".join(block for page in pages for block in blocks(page, "python"))
    with running_gateway(tmp_path / "fraudline-home") as (address, _):
        said = run(sys.executable, "-c", program.replace("127.0.0.1:50051", address))
    assert "amount is required" in said and "12.5]]" in said
