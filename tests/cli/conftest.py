import sys

import pytest

from fraudline_cli.main import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command in this process. Gives its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["fraudline", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run
