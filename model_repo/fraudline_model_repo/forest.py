"""LightGBM's trees as complete binary trees, walked without a branch.

LightGBM's own predictor costs several times as much for a batch, and more for a lone row.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudline_model_repo.compiled import compiled
from fraudline_model_repo.manifest import ReleaseError

MAX_DEPTH = 10
_GROVE, _BLOCK = 16, 32
"""So many trees are walked by so many rows while both are in the processor's nearest cache."""
_SPLIT = np.dtype([("column", "<u4"), ("threshold", "<f4")])
_ZERO = np.float32(1e-35)
"""LightGBM reads anything this small as zero."""
_CATEGORICAL, _MISSING_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8

_Tree = dict[str, list[str]]


class Forest:
    """Reads the `model.txt` of a binary classifier with numeric splits."""

    def __init__(self, text: str) -> None:
        header, *trees = map(_entries, text.partition("\nend of trees")[0].split("\nTree="))
        if header.get("objective") != ["binary", "sigmoid:1"]:
            raise ReleaseError("The trees are not a binary classifier's.")
        self._width = int(header["max_feature_idx"][0]) + 1
        self._depth = max(_depth(tree, _root(tree)) for tree in trees)
        if self._depth > MAX_DEPTH:
            raise ReleaseError(f"Trees may be {MAX_DEPTH} deep at most, not {self._depth}.")
        # Node n has the children 2n and 2n + 1. Below a leaf, every row goes left.
        whole_groves = -(-len(trees) // _GROVE) * _GROVE
        self._splits = np.zeros((whole_groves, 1 << self._depth), _SPLIT)
        self._splits["threshold"] = np.inf
        self._values = np.zeros((whole_groves, 2 << self._depth))
        for number, tree in enumerate(trees):
            self._place(number, 1, tree, _root(tree))

    def chances(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        """[B, 2]: of genuine and of fraud, as Triton's FIL backend gives them."""
        return _chances(self._checked(rows), self._splits, self._values, self._depth)

    def contributions(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        """How much each feature's splits moved the log-odds, along the paths that a row took."""
        return _contributions(self._checked(rows), self._splits, self._values, self._depth)

    def _checked(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        if rows.shape[1] != self._width:
            raise ReleaseError(f"The trees take {self._width} features, not {rows.shape[1]}.")
        return rows

    def _place(self, number: int, position: int, tree: _Tree, node: int) -> None:
        if node < 0:
            while position < self._values.shape[1]:
                self._values[number, position] = float(tree["leaf_value"][~node])
                position *= 2
            return
        flags, threshold = int(tree["decision_type"][node]), float(tree["threshold"][node])
        if flags & (_CATEGORICAL | _ZERO_IS_MISSING):
            raise ReleaseError("Trees may split on numbers only, with NaN for a missing one.")
        # A split that saw no missing value in training reads one as zero.
        missing_left = flags & _MISSING_LEFT if flags & _NAN_IS_MISSING else threshold >= 0
        column = int(tree["split_feature"][node]) + (0 if missing_left else self._width)
        self._splits[number, position] = column, _rounded_down(threshold)
        self._values[number, position] = float(tree["internal_value"][node])
        for side, child in enumerate(_children(tree, node)):
            self._place(number, 2 * position + side, tree, child)


def _entries(block: str) -> _Tree:
    lines = (line.partition("=") for line in block.splitlines())
    return {key: values.split() for key, _, values in lines}


def _root(tree: _Tree) -> int:
    """Splits are numbered from 0, and leaves from -1 down."""
    return 0 if tree["split_feature"] else -1


def _children(tree: _Tree, node: int) -> tuple[int, int]:
    return int(tree["left_child"][node]), int(tree["right_child"][node])


def _depth(tree: _Tree, node: int) -> int:
    return 0 if node < 0 else 1 + max(_depth(tree, child) for child in _children(tree, node))


def _rounded_down(threshold: float) -> np.float32:
    """The float32 that every float32 compares with as it does with `threshold`."""
    largest = float(np.finfo(np.float32).max)
    rounded = np.float32(min(max(threshold, -largest), largest))
    return np.nextafter(rounded, np.float32(-np.inf)) if float(rounded) > threshold else rounded


@compiled
def _doubled(row: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """The row twice: with missing values sent left, then with them sent right."""
    for k in range(len(row)):
        value = np.float32(0) if abs(row[k]) <= _ZERO else row[k]
        out[k] = -np.inf if np.isnan(value) else value
        out[k + len(row)] = np.inf if np.isnan(value) else value


@compiled
def _chances(
    rows: NDArray[np.float32], splits: NDArray[Any], values: NDArray[np.float64], depth: int
) -> NDArray[np.float64]:
    margins, nodes = np.zeros(len(rows)), np.empty(_GROVE, np.uint64)
    block = np.empty((min(len(rows), _BLOCK), 2 * rows.shape[1]), np.float32)
    for start in range(0, len(rows), _BLOCK):
        size = min(_BLOCK, len(rows) - start)
        for i in range(size):
            _doubled(rows[start + i], block[i])
        for first in range(0, len(splits), _GROVE):
            grove, leaves = splits[first : first + _GROVE], values[first : first + _GROVE]
            for i in range(size):
                row, margin = block[i], margins[start + i]
                for tree in range(_GROVE):
                    nodes[tree] = 1
                # Level by level across the trees, so that the processor overlaps their loads.
                for _ in range(depth):
                    for tree in range(_GROVE):
                        split = grove[tree, nodes[tree]]
                        right = row[split["column"]] > split["threshold"]
                        nodes[tree] += nodes[tree] + np.uint64(right)
                for tree in range(_GROVE):
                    margin += leaves[tree, nodes[tree]]
                margins[start + i] = margin
    chances = np.empty((len(rows), 2))
    for i, margin in enumerate(margins):
        chances[i, 0], chances[i, 1] = 1 / (1 + np.exp(margin)), 1 / (1 + np.exp(-margin))
    return chances


@compiled
def _contributions(
    rows: NDArray[np.float32], splits: NDArray[Any], values: NDArray[np.float64], depth: int
) -> NDArray[np.float64]:
    contributions = np.zeros(rows.shape)
    row = np.empty(2 * rows.shape[1], np.float32)
    for i in range(len(rows)):
        _doubled(rows[i], row)
        for tree in range(len(splits)):
            node = 1
            for _ in range(depth):
                split = splits[tree, node]
                child = 2 * node + (row[split["column"]] > split["threshold"])
                moved = values[tree, child] - values[tree, node]
                contributions[i, split["column"] % rows.shape[1]] += moved
                node = child
    return contributions
