"""The report's figures. A model has one colour in all of them."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from fraudline_cli.pages.page import BLUE, GREY, RED, budget, canvas, inlined
from fraudline_training.evaluation.results import EmbeddingMap, Evaluation, Line

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_OURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
_BASELINES = ("#e69f00", "#56b4e9", "#7a7a7a")
_SMALL = (4.2, 2.5)


class Figures:
    def __init__(self, found: Evaluation) -> None:
        self._models, self._rows = found.models, found.tested.period.rows
        ours, baselines = cycle(_OURS), cycle(_BASELINES)
        self.colours = {
            name: next(baselines if result.kind == "baseline" else ours)
            for name, result in sorted(found.models.items())
        }

    def precision_recall(self) -> str:
        axes = self._compared("precision_by_recall", "Recall", "Precision", drawstyle="steps-pre")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlim=(0, 1.01), ylim=(0, 1.02))
        return inlined(axes)

    def roc(self) -> str:
        axes = self._compared("recall_by_false_positive_rate", "False positives", "Recall")
        axes.set(xscale="log", xlim=(max(1 / self._rows, 1e-5), 1), ylim=(0, 1.02))
        _in_percent(axes.xaxis)
        return inlined(axes)

    def calibration(self) -> str:
        axes = self._compared("fraud_rate_by_score", "Score", "Fraud found", marker=".")
        lowest = np.clip(axes.dataLim.x0 / 2, 1e-5, 1e-2)
        axes.plot([lowest, 1], [lowest, 1], color=GREY, linewidth=0.8, zorder=0)
        axes.set(xscale="log", yscale="log", xlim=(lowest, 1.2), ylim=(lowest, 1.2))
        _in_percent(axes.xaxis)
        _in_percent(axes.yaxis)
        return inlined(axes)

    def fraud_scores(self, size: str) -> str:
        labels = "Score", "Frauds that score no higher"
        axes = self._compared(f"{size}_fraud_scores", *labels, drawstyle="steps-post")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set(xlim=(-0.01, 1.01), ylim=(0, 1.02))
        return inlined(axes)

    def losses(self, name: str) -> str:
        axes = canvas("Trees or optimiser steps", "Loss", _SMALL)
        for rows, line in sorted(self._models[name].lines.loss_by_step.items()):
            colour = GREY if rows == "training" else self.colours[name]
            axes.plot(*line, color=colour, label=rows, marker="." if len(line[0]) < 20 else "")
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda loss, _: f"{loss:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.legend()
        return inlined(axes)

    def embeddings(self, mapped: EmbeddingMap) -> str:
        axes, points = canvas(), np.array([mapped.x, mapped.y])
        for is_fraud, colour, label in ((False, BLUE, "genuine"), (True, RED, "fraud")):
            x, y = points[:, np.equal(mapped.is_fraud, is_fraud)]
            axes.scatter(x, y, 9, colour, alpha=0.3 + 0.5 * is_fraud, linewidths=0, label=label)
        axes.set_axis_off()
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, markerscale=2)
        return inlined(axes)

    def _compared(self, field: str, x_label: str, y_label: str, **style: Any) -> Axes:
        axes = canvas(x_label, y_label)
        for name, result in reversed(self._models.items()):
            line: Line = getattr(result.lines, field)
            dashes = "--" if result.kind == "baseline" else "-"
            axes.plot(*line, color=self.colours[name], linestyle=dashes, **style)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        return axes


def _in_percent(axis: Any) -> None:
    axis.set_major_formatter(FuncFormatter(lambda share, _: budget(share)))
    axis.set_minor_formatter(NullFormatter())
