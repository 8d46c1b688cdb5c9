"""One tree in words: its conditions, with categories and missing values, and its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb

from weald.errors import WealdError
from weald.estimators.tree_views import TreeView

_MOST_LISTED = 6
Names = Sequence[str] | None


@dataclass
class Branch:
    node: int
    depth: int
    condition: str  # What leads here from the parent.
    children: list["Branch"] = field(default_factory=list)


class Outline:
    """A tree of numbers in words. `branches` holds the nodes down to `max_depth`, depth first."""

    def __init__(
        self, view: TreeView, features: Names, classes: Names, max_depth: int | None, decimals: int
    ) -> None:
        forest, self.numbers, self._decimals = view.forest, view.node_numbers, decimals
        self.nodes, self._categories = forest.ensemble.unpacked(0), forest.schema.categories
        self._names = _named(features, forest.schema.names, "feature_names")
        self._task, self._classes = forest.task, list[Any](view.labels)
        if len(self._classes) == 1:
            self._classes = [_named(classes, self._classes[0], "class_names")]
        # Gain ratio only ranks the columns: what falls at a split is entropy.
        self.criterion = str(forest.settings.criterion).replace("gain_ratio", "entropy")
        self.branches = self._walk(self.nodes.tree.depth if max_depth is None else max_depth)

    def leaf_text(self, node: int, show_weights: bool) -> str:
        return f"value: {self.listed(self.nodes.values[node])}"

    def box_lines(self, node: int) -> list[str]:
        return [f"value = {self.listed(self.nodes.values[node])}"]

    def shades(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes' colour, and how strong it is in each: stronger with the value."""
        values = self.nodes.values[:, 0]
        shown = values[[branch.node for branch in self.branches]]
        return np.array(to_rgb("tab:orange")), (values - shown.min()) / (np.ptp(shown) or 1)

    def listed(self, values: np.ndarray) -> str:
        text = ", ".join(map(self.number, values))
        return text if len(values) == 1 else f"[{text}]"

    def number(self, value: float) -> str:
        """A number as rounded text. A small one keeps as many digits as others keep decimals."""
        if 0 < abs(value) < 0.1:
            return f"{value:.{self._decimals}g}"
        return np.format_float_positional(value, self._decimals, trim="-")

    def _walk(self, max_depth: int) -> list[Branch]:
        branches = []
        pending: list[tuple[Branch, dict[int, np.ndarray]]] = [(Branch(0, 0, ""), {})]
        while pending:
            branch, possible = pending.pop()
            branches.append(branch)
            if not self.nodes.is_split[branch.node] or branch.depth >= max_depth:
                continue
            left = int(self.nodes.lefts[branch.node])
            for side, (condition, narrowed) in enumerate(self._sides(left // 2, possible)):
                branch.children.append(Branch(left + side, branch.depth + 1, condition))
                pending.insert(len(pending) - side, (branch.children[-1], narrowed))
        return branches

    def _sides(
        self, split: int, possible: dict[int, np.ndarray]
    ) -> list[tuple[str, dict[int, np.ndarray]]]:
        """Each child's condition, and the categories that can still reach it."""
        column, test = int(self.nodes.columns[split]), self.nodes.tests[split]
        name, kinds = self._names[column], self._categories[column]
        if kinds is None:
            conditions = [f"{name} <= {self.number(test)}", f"{name} > {self.number(test)}"]
            is_empty, narrowed = [test == -np.inf, test == np.inf], [possible, possible]
        else:
            levels = possible.get(column, np.arange(len(kinds)))
            goes_right = self.nodes.goes_right(np.array([split]), levels.astype(float))[0]
            left, right = levels[~goes_right], levels[goes_right]
            conditions = [_among(name, kinds, left, right), _among(name, kinds, right, left)]
            is_empty = [len(left) == 0, len(right) == 0]
            narrowed = [possible | {column: left}, possible | {column: right}]
        side = int(self.nodes.missing_right[split])
        if is_empty[side]:
            conditions[side], conditions[1 - side] = f"{name} is missing", f"{name} is not missing"
        else:
            conditions[side] += " or missing"
        return list(zip(conditions, narrowed, strict=True))


class _ClassOutline(Outline):
    def leaf_text(self, node: int, show_weights: bool) -> str:
        weights = f"weights: {self.listed(self.nodes.values[node])} " if show_weights else ""
        return f"{weights}class: {self._leaders(node)}"

    def box_lines(self, node: int) -> list[str]:
        shares, leaders = self.nodes.values[node], f"class = {self._leaders(node)}"
        if len(shares) > _MOST_LISTED:
            return [leaders, f"share = {self.number(shares.max())}"]
        return [leaders, *super().box_lines(node)]

    def shades(self) -> tuple[np.ndarray, np.ndarray]:
        """The colour of each node's leading class, and its lead."""
        values, palette = self.nodes.values, colormaps["tab10"](np.arange(10))[:, :3]
        ranked = np.sort(np.pad(values, [(0, 0), (1, 0)]), axis=1)
        return palette[values.argmax(axis=1) % 10], ranked[:, -1] - ranked[:, -2]

    def _leaders(self, node: int) -> str:
        outputs = zip(self._classes, self._task.by_output(self.nodes.values[node]), strict=True)
        return ", ".join(str(labels[shares.argmax()]) for labels, shares in outputs)


def outline_of(view: Any, *options: Any) -> Outline:
    if not isinstance(view, TreeView):
        raise WealdError("Pass one tree of a fitted weald forest, such as estimators_[0].")
    kinds = {"classification": _ClassOutline, "regression": Outline}
    return kinds[view.forest.task.name](view, *options)


def plain(text: str) -> str:
    """Text that Matplotlib will not take for a formula."""
    return text.replace("$", r"\$")


def _among(name: str, kinds: tuple[str, ...], levels: np.ndarray, others: np.ndarray) -> str:
    is_long = len(levels) > max(len(others), _MOST_LISTED)
    verb, levels = ("not in", others) if is_long else ("in", levels)
    labels = [kinds[level] for level in levels[:_MOST_LISTED]]
    if len(levels) > len(labels):
        labels.append(f"and {len(levels) - len(labels)} more")
    return f"{name} {verb} {{{', '.join(labels)}}}"


def _named(given: Names, own: Any, option: str) -> Sequence[Any]:
    if given is not None and len(given) != len(own):
        raise WealdError(f"{option} must have {len(own)} names, not {len(given)}.")
    return own if given is None else list(given)
