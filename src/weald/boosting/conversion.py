"""LightGBM's trees as weald's, from its text format.

Boosting adds its trees to a base score, and weald's kernels take a mean. So each leaf is stored as
the base plus its step times the number of rounds, and the mean of a score's trees is that score.
"""

from typing import NamedTuple

import numpy as np

from weald.engine.prediction.ensemble import Ensemble
from weald.engine.trees import Layout, Structure, Tree, depth_of, repack
from weald.schema.encoding import Schema

# The bits of a split's `decision_type`. The kind that reads zeros as missing is never asked for.
_IS_CATEGORICAL, _MISSING_GO_LEFT, _HAS_MISSING = 1, 2, 8


class Scaling(NamedTuple):
    """LightGBM was given `matrix - origins`, and `(target - base) / unit`."""

    origins: np.ndarray
    base: float | np.ndarray = 0.0  # Or one for each tree of a round.
    unit: float = 1.0


def converted(model: str, schema: Schema, scaling: Scaling, rounds: bool) -> Ensemble:
    """The trees, round by round and within that by class. `rounds` is as in `Ensemble`."""
    header, *trees = map(_fields, model.partition("\nend of trees")[0].split("\nTree="))
    n_rounds = len(trees) // int(header["num_tree_per_iteration"])
    layout = Layout(len(schema.names), 0, 1, is_wide=not rounds)
    most_leaves = max(int(fields["num_leaves"]) for fields in trees)
    layout = layout._replace(is_wide=layout.is_wide or not layout.holds(most_leaves))
    bases, unit = np.resize(scaling.base, len(trees)), scaling.unit * n_rounds
    grown = [
        _tree(fields, number, layout, Scaling(scaling.origins, bases[number], unit), rounds)
        for number, fields in enumerate(trees)
    ]
    return Ensemble(grown, layout, rounds, tuple(np.flatnonzero(schema.levels).tolist()), ())


def _fields(text: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)


def _tree(
    fields: dict[str, str], number: int, layout: Layout, scaling: Scaling, rounds: bool
) -> Tree:
    def read(name: str, dtype: type = np.int64) -> np.ndarray:
        return np.array(fields.get(name, "").split(), dtype)

    kinds, children = read("decision_type"), np.stack([read("left_child"), read("right_child")], 1)
    # LightGBM lists the categories that go left, and weald those that go right.
    children = np.where(kinds[:, None] & _IS_CATEGORICAL, children[:, ::-1], children)
    order = _level_order(children.tolist())
    is_split = order >= 0
    splits, leaves = order[is_split], ~order[~is_split]
    kinds, columns = kinds[splits], read("split_feature")[splits]
    thresholds, is_subset = read("threshold", float)[splits], kinds & _IS_CATEGORICAL > 0
    # Where training had no missing value, LightGBM reads one as 0. It is never among categories.
    missing_right = np.where(kinds & _HAS_MISSING, kinds & _MISSING_GO_LEFT == 0, thresholds < 0)
    tests, subsets = _unshifted(thresholds, scaling.origins[columns], rounds), list[int]()
    if is_subset.any():
        words, starts = read("cat_threshold").astype("<u4"), read("cat_boundaries")
        for split in np.flatnonzero(is_subset):
            tests[split], place = len(subsets), int(thresholds[split])
            subsets += _subset(words[starts[place] : starts[place + 1]])
    payloads = np.arange(len(leaves))
    structure = Structure(is_split, columns, missing_right & ~is_subset, is_subset, tests, payloads)
    sizes = np.maximum(read("leaf_count")[leaves], 1)
    return Tree(
        nodes=repack(structure, layout),
        values=scaling.base + scaling.unit * read("leaf_value", float)[leaves, None],
        subsets=np.array(subsets, np.int32),
        gains=np.maximum(read("split_gain", float)[splits], 0),
        leaf_sizes=sizes.astype(np.uint32),
        leaf_weights=sizes.astype(float),
        leaf_impurities=np.zeros(len(leaves)),
        unit=1.0,
        depth=depth_of(is_split),
        number=number,
    )


def _level_order(children: list[list[int]]) -> np.ndarray:
    """LightGBM's numbers of the nodes, level by level. Its leaf k has the number ~k."""
    order = [0 if children else ~0]
    for node in order:  # The list grows while it is read.
        if node >= 0:
            order += children[node]
    return np.array(order)


def _unshifted(thresholds: np.ndarray, origins: np.ndarray, rounds: bool) -> np.ndarray:
    """The highest values of the columns' precision that, less their origins, pass no threshold."""
    thresholds = np.minimum(thresholds, 1e308)
    rounding = (np.nextafter(thresholds, np.inf) - thresholds) / 2
    with np.errstate(over="ignore"):
        highest = (thresholds + origins + rounding).astype(np.float32 if rounds else np.float64)
        highest = np.nextafter(highest, np.inf)
        for _ in range(2):
            is_past = highest - origins > thresholds
            highest = np.where(is_past, np.nextafter(highest, -np.inf), highest)
    return highest.astype(np.float64)


def _subset(words: np.ndarray) -> list[int]:
    """From a bit for each level to the shorter form of a `Tree`'s subset, whose codes are 1 up."""
    bits = np.append(np.uint8(0), np.unpackbits(words.view(np.uint8), bitorder="little"))
    codes = np.flatnonzero(bits)
    n_words = int(codes[-1]) // 32 + 1
    if len(codes) < n_words:
        return [len(codes), *codes.tolist()]
    bits = np.pad(bits, (0, 31))[: 32 * n_words]
    return [-n_words, *np.packbits(bits, bitorder="little").view("<i4").tolist()]
