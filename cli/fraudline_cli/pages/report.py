"""Writes an evaluation as `metrics.json` and `report.html`."""

from pathlib import Path

import msgspec

from fraudline_cli.pages.findings import chosen, findings
from fraudline_cli.pages.page import drawing, write_page
from fraudline_cli.pages.report_figures import Figures
from fraudline_featurestore.durable import replacing
from fraudline_training.evaluation.bootstrap import RESAMPLES
from fraudline_training.evaluation.metrics import STRICT_RATE
from fraudline_training.evaluation.results import Evaluation


def write_report(found: Evaluation, source: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / "metrics.json") as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(found)))
    with drawing():
        write_page(
            "report.html",
            folder / "report.html",
            found.split.time_zone,
            found=found,
            source=source,
            chosen=chosen(found),
            findings=findings(found),
            figures=Figures(found),
            strict_rate=STRICT_RATE,
            resamples=RESAMPLES,
        )
