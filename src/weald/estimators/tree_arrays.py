"""A tree's `tree_`: scikit-learn's arrays of nodes, which its own tools and others' read."""

import re
import textwrap
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NoReturn
from urllib.parse import quote

import numpy as np
from sklearn.tree import _tree

from weald.engine.trees import UnpackedTree
from weald.errors import WealdError
from weald.forest.forest import Forest
from weald.schema.encoding import Schema
from weald.schema.labels import label_order

# From 1.10, a node has a kind and a bit for each category that goes left.
HOLDS_SUBSETS = "split_kind" in _tree.NODE_DTYPE.names
_MOST_LEVELS = 256
_LEAF, _SUBSET = -1, 1
_LINE_WIDTH = 36


@dataclass(frozen=True)
class _Subset:
    """A subset in place of a threshold, for drawings: `soil <= {clay, sand}` goes left."""

    labels: tuple[str, ...]
    refusal: str

    def __format__(self, _: str) -> str:
        return f"{{{', '.join(self.labels)}}}"

    def __round__(self, _: int | None = None) -> str:
        """The text for pictures, which round a threshold and hand it unescaped to a renderer."""
        text = re.sub(r'["\\<>&$]', lambda found: quote(found[0]), format(self))
        return textwrap.fill(text, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)

    def __float__(self) -> NoReturn:
        raise WealdError(self.refusal)


@dataclass(frozen=True)
class _Thresholds:
    """Thresholds for drawings to read one by one. shap and Treelite would misread a copy."""

    numbers: np.ndarray
    subsets: dict[int, _Subset]
    refusal: str

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, node: Any) -> Any:
        if not isinstance(node, int | np.integer):
            raise WealdError(self.refusal)
        return self.subsets.get(range(len(self))[node], self.numbers[node])

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise WealdError(self.refusal)

    astype = __array__
    dtype = property(__array__)


class _GuardedTree(_tree.Tree):
    """A tree in which some tests are not thresholds on float32."""

    thresholds: _Thresholds

    @property
    def threshold(self) -> _Thresholds:
        return self.thresholds

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise WealdError(self.thresholds.refusal)

    __reduce__ = __getstate__ = _refuse  # A copy would be a plain tree.


class _OutlineTree(_GuardedTree):
    """A tree whose subsets scikit-learn cannot hold, so that its code cannot route rows."""

    apply = predict = decision_path = compute_partial_dependence = _GuardedTree._refuse


def scikit_learn_tree(forest: Forest, numbers: np.ndarray) -> Any:
    """The `tree_` of a forest of one tree, whose nodes get these numbers."""
    ours, layout, schema = forest.ensemble.unpacked(0), forest.ensemble.layout, forest.schema
    nodes, splits = _nodes(ours, numbers), numbers[ours.is_split]
    nodes["threshold"][splits], lefts = _tests(ours, schema)
    level_counts = (schema.levels[ours.columns[split]] for split in lefts)
    is_held = HOLDS_SUBSETS and all(0 < count <= _MOST_LEVELS for count in level_counts)
    widths = np.array([part.shape[1] for part in forest.task.by_output(ours.values)], np.intp)
    values = np.zeros((len(nodes), len(widths), widths.max()))
    values[numbers[:, None], *np.nonzero(np.arange(widths.max()) < widths[:, None])] = ours.values
    shape = [layout.n_columns, widths, len(widths)]
    if HOLDS_SUBSETS:
        shape.append(np.where(schema.levels > 0, schema.levels, -1).astype(np.intp))
        nodes["split_kind"][numbers[~ours.is_split]] = _LEAF
        for split, levels in lefts.items() if is_held else ():
            bits = np.packbits(np.isin(np.arange(_MOST_LEVELS), levels), bitorder="little")
            nodes["left_cat_bitset"][splits[split]] = bits.view("<u4")
            nodes["split_kind"][splits[split]] = _SUBSET

    if refusal := _why_misread(forest, ours.columns, lefts):
        built = (_GuardedTree if is_held or not lefts else _OutlineTree)(*shape)
        subsets = {}
        for split, levels in lefts.items():
            kinds = schema.categories[ours.columns[split]] or ()
            subsets[splits[split]] = _Subset(tuple(kinds[level] for level in levels), refusal)
        built.thresholds = _Thresholds(nodes["threshold"], subsets, refusal)
    else:
        built = _tree.Tree(*shape)
    state = {"max_depth": ours.tree.depth, "node_count": len(nodes)}
    built.__setstate__(state | {"nodes": nodes, "values": values})
    return built


def _nodes(ours: UnpackedTree, numbers: np.ndarray) -> np.ndarray:
    splits, lefts = numbers[ours.is_split], ours.lefts[ours.is_split]
    nodes = np.zeros(len(numbers), _tree.NODE_DTYPE)
    nodes["left_child"] = nodes["right_child"] = _tree.TREE_LEAF
    nodes["feature"] = nodes["threshold"] = _tree.TREE_UNDEFINED
    nodes["left_child"][splits], nodes["right_child"][splits] = numbers[lefts], numbers[lefts + 1]
    nodes["feature"][splits] = ours.columns
    nodes["missing_go_to_left"][splits] = ~ours.missing_right
    nodes["n_node_samples"][numbers] = ours.sizes
    nodes["weighted_n_node_samples"][numbers] = ours.weights
    nodes["impurity"][numbers] = ours.impurities
    return nodes


def _tests(ours: UnpackedTree, schema: Schema) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Each split's threshold, and the levels that go left at those splits that have none."""
    thresholds = ours.tests.astype(float)
    lefts: dict[int, np.ndarray] = {}
    for column, kinds in enumerate(schema.categories):
        if kinds is None or not len(splits := np.flatnonzero(ours.columns == column)):
            continue
        go_left = ~ours.goes_right(splits, np.arange(len(kinds), dtype=float))
        if schema.levels[column] == 0:
            if any(label_order(label)[0] for label in kinds):
                continue  # Other tools cannot read ordered text, so they are given its ranks.
            amounts = np.array(kinds, np.float32).astype(float)
            if (np.diff(amounts) > 0).all():  # They read ordered numbers as those numbers.
                gaps = np.r_[-np.inf, (amounts[:-1] + amounts[1:]) / 2, np.inf]
                thresholds[splits] = gaps[go_left.sum(axis=1)]
                continue
        thresholds[splits] = -np.inf
        lefts.update(zip(splits.tolist(), map(np.flatnonzero, go_left), strict=True))
    return thresholds, lefts


def _why_misread(forest: Forest, columns: np.ndarray, subsets: Collection[int]) -> str | None:
    """The refusal for tools that compare float32 rows with thresholds, if they would go wrong."""
    names, dates = forest.schema.names, forest.schema.dates or ()
    if subsets:
        cause = f"splits on categories, such as {names[columns[min(subsets)]]!r}"
        remedy = "numeric codes"
    elif used := [name for name in dates if names.index(name) in columns]:
        cause, remedy = f"splits on dates, such as {used[0]!r}", "dates as numbers of type float32"
    elif forest.needs_float64:
        cause, remedy = "splits between values that float32 would merge", "X.astype('float32')"
    else:
        return None
    return (
        f"This tool would misread {cause}. Use the forest's own methods (shap_explanation, "
        f"to_onnx, apply), or fit it on {remedy}."
    )
