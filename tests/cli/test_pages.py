import json
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from fraudline_training.evaluation.baselines import BASELINES
from fraudline_training.train import MODELS
from tests import world
from tests.cli.browser import needs_chromium, rendered
from tests.world import Bank, purchase

HOSTILE = "<script>alert('$x^{$')</script>\x01名"
SHOWN = HOSTILE.partition("\x01")[0]


@needs_chromium
def test_the_report_compares_every_model_that_can_be_trained(run, tmp_path, monkeypatch):
    def broken(lesson, seed, progress):
        raise ValueError("<b>no</b> windows")

    working = {*MODELS, *BASELINES}
    monkeypatch.setitem(MODELS, "broken", broken)
    table = world.everything()
    categories = pc.replace_substring(table["category"], "shopping_net", HOSTILE)
    pq.write_table(table.set_column(5, "category", categories), "in.parquet")
    code, output = run("evaluate in.parquet --out out/new --label-delay 2d --steps 10")
    assert code == 0 and "gtct (2 of" in output and "broken could not be trained" in output

    found = json.loads(Path("out/new/metrics.json").read_text())
    assert found["models"].keys() == working and found["failures"].keys() == {"broken"}
    precision = {n: m["metrics"]["average_precision"]["value"] for n, m in found["models"].items()}
    assert precision[found["best"]] == max(precision.values())
    assert precision["gcn_lgbm"] > precision["lightgbm_tabular"] + 0.1

    page = Path("out/new/report.html")
    text, figures = rendered(page, tmp_path)
    review = found["models"]["gcn_lgbm"]["metrics"]["review"]
    assert "gcn_lgbm is the best model" in text and f"flags {review['true_positives']} of" in text
    assert SHOWN in text and "<b>no</b> windows" in text
    assert {"Precision and recall", "ROC", "Calibration", "Training curves of gtct"} < set(figures)
    assert figures.count("Its embeddings") == text.count("Importance by feature") == len(MODELS) - 1
    assert world.CARD_PREFIX not in page.read_text() + json.dumps(found)


@needs_chromium
@pytest.mark.parametrize(("model", "weights"), [("gcn_lgbm", "Edge weight"), ("gtct", "Attention")])
def test_a_decision_is_drawn_without_a_gateway(run, trained, tmp_path, model, weights):
    spree = [purchase(f"<i>{k}", 1 + k / 9, amount=950.0, category="electronics") for k in range(4)]
    spree[-1] |= {"category": HOSTILE, "merchant_id": "merchant-9"}
    with Bank(world.copy_home(trained(model), tmp_path / "home")) as bank:
        reasons = bank.score(spree)[-1].reasons
    code, output = run("explain <i>3 --home home")
    text, figures = rendered(page := Path("explanation.html"), tmp_path)
    assert code == 0 and reasons and all(said in output and said in text for _, said in reasons)
    assert "Why <i>3 was" in text and SHOWN in text and weights in text
    assert figures == ["The card's graph", "The card's timeline"]
    assert world.CARD_PREFIX not in page.read_text()


def test_a_decision_is_drawn_the_same_through_a_gateway(run, client, shared_gateway):
    home, address = shared_gateway
    client.score(**purchase("drawn", 13, card_id=world.card(902)))
    assert "said approve" in run(f"explain drawn --target {address} --out remote.html")[1]
    assert run(f"explain drawn --home {home} --out local.html")[0] == 0
    assert Path("remote.html").read_text() == Path("local.html").read_text()
    assert run(f"explain never --target {address}")[0] == 2


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("evaluate in.csv --out in.csv/report", 2, "not a folder"),
        ("evaluate in.csv --out out --release gtct-1 --steps 20", 2, "trains nothing"),
        ("evaluate in.csv --out out --release gtct-1", 1, "no workspace"),
        ("explain p1 --out in.csv", 2, ".html"),
        ("explain p1", 1, "no workspace"),
    ],
)
def test_mistakes_are_refused_before_any_work(run, line, code, cause):
    Path("in.csv").write_text("event_time,amount\n2025-01-01 10:00:00,5\n")
    result = run(line)
    assert result[0] == code and cause in result[1] and not Path("out").exists()
