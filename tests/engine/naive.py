"""Slow and plain versions of what the engine does, which the tests hold it to."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from weald.forest.dataset import Dataset
from weald.forest.fitting import fit_forest
from weald.options.table import CRITERIA, Settings
from weald.schema.encoding import Schema
from weald.tasks import TASKS

CLASS_CRITERIA = CRITERIA["classification"]
FULL_TREE = {"n_trees": 1, "bootstrap": False, "max_features": None}


def fit(x, y, criterion="squared_error", *, levels=None, weights=None, groups=None, **options):
    """A forest on a matrix. `levels` maps each categorical column to its number of categories."""
    threads, places = options.pop("threads", None), range(x.shape[1])
    labels = {place: tuple(map(str, range(count))) for place, count in (levels or {}).items()}
    schema = Schema(tuple(f"x{place}" for place in places), tuple(map(labels.get, places)))
    task = "classification" if criterion in CLASS_CRITERIA else "regression"
    settings = Settings(task, criterion=criterion, **options)
    return fit_forest(Dataset.read(x, schema, y, TASKS[task], weights, groups), settings, threads)


def full_tree(x, y, criterion="squared_error", **options):
    return fit(x, y, criterion, **FULL_TREE | options)


def column(*values):
    return np.array(values, float).reshape(-1, 1)


def table(seed, n_rows, criterion="squared_error", *, missing=0.0, n_outputs=1, n_classes=3):
    """Continuous, heavy-tailed, tied, binary and mostly zero columns, and a noisy target."""
    random = np.random.default_rng(seed)
    x = np.column_stack(
        [
            random.normal(size=n_rows),
            random.lognormal(sigma=2, size=n_rows),
            random.integers(-3, 9, n_rows),
            random.integers(0, 2, n_rows),
            random.normal(size=n_rows) * (random.random(n_rows) < 0.1),
        ]
    ).astype(np.float32)
    signal = x[:, 0] + np.log(x[:, 1]) / 3 + (x[:, 2] > 3) - x[:, 3] + x[:, 4]
    y = signal[:, None] + random.normal(size=(n_rows, n_outputs))
    if criterion in CLASS_CRITERIA:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    elif criterion == "poisson":
        y = random.poisson(np.exp(y / 2))
    x[random.random(x.shape) < missing] = np.nan
    return x, y[:, 0] if n_outputs == 1 else y


@dataclass
class Node:
    rows: np.ndarray
    depth: int
    column: int = -1  # For a leaf.
    threshold: float = np.nan  # For a leaf or a subset.
    subset: np.ndarray = None  # The categories that go right.
    missing_right: bool = False
    goes_right: np.ndarray = None  # For each of `rows`.
    left: int = -1
    value: np.ndarray = None  # Of a leaf.

    def sends_right(self, x):
        found = x[:, self.column].astype(float)
        is_right = found > self.threshold if self.subset is None else np.isin(found, self.subset)
        return np.where(np.isnan(found), self.missing_right, is_right)


def walk(forest, place, x, rows=None):
    """Every node of one tree, with the rows that pass through it."""
    shape = forest.grown.unpacked(place)
    values = iter(shape.leaf_values)
    splits = zip(shape.columns, shape.tests, shape.missing_right, shape.is_subset, strict=True)
    x = x if forest.needs_float64 else x.astype(np.float32)
    nodes = [Node(np.arange(len(x)) if rows is None else rows, 0)]
    for node, is_split in zip(nodes, shape.is_split, strict=False):
        if not is_split:
            node.value = next(values)
            continue
        node.column, test, node.missing_right, is_subset = next(splits)
        if is_subset:
            node.subset = shape.levels_right(len(nodes) // 2)
        else:
            node.threshold = float(test)
        node.goes_right = node.sends_right(x[node.rows])
        node.left = len(nodes)
        nodes += [Node(node.rows[node.goes_right == side], node.depth + 1) for side in (0, 1)]
    return nodes


def tree_predictions(forest, x):
    """`(trees, rows, values)`, and the leaves as `(trees, rows)`."""
    values = np.empty((forest.n_trees, len(x), forest.grown.layout.width))
    leaves = np.empty(values.shape[:2], int)
    for place in range(forest.n_trees):
        for number, node in enumerate(walk(forest, place, x)):
            if node.column < 0:
                values[place, node.rows], leaves[place, node.rows] = node.value, number
    return values, leaves


def loss(criterion, y, weights):
    """Impurity times weight, averaged over the outputs, for each row of `weights`."""
    outputs = np.reshape(y, (len(y), -1)).T
    return np.mean([_loss(criterion, output, np.atleast_2d(weights)) for output in outputs], axis=0)


def _loss(criterion, y, weights):
    total = weights.sum(axis=1)
    if criterion in CLASS_CRITERIA:
        shares = weights @ (y[:, None] == np.unique(y)) / total[:, None]
        if criterion == "gini":
            return total * (1 - (shares**2).sum(axis=1))
        return -total * xlogy(shares, shares).sum(axis=1) / np.log(2)
    if criterion == "absolute_error":
        return (weights @ np.abs(y[:, None] - y)).min(axis=1)
    means = weights @ y / total
    if criterion == "poisson":
        return weights @ xlogy(y, y) - xlogy(means * total, means)
    return (weights * (y - means[:, None]) ** 2).sum(axis=1)


def gains(criterion, y, weights, sides, min_leaf=1, min_weight=0.0):
    """The fall in loss for each row of `sides`, or minus infinity where that split is forbidden."""
    sides = np.atleast_2d(sides)
    allowed = np.ones(len(sides), bool)
    for side in (sides, ~sides):
        allowed &= (side.sum(axis=1) >= min_leaf) & (side @ weights >= min_weight)
        if criterion == "poisson":
            allowed &= (side @ np.reshape(y, (len(y), -1)) > 0).all(axis=1)
    found = np.full(len(sides), -np.inf)
    after = sum(loss(criterion, y, side[allowed] * weights) for side in (sides, ~sides))
    found[allowed] = loss(criterion, y, weights) - after
    return found


def cuts(values):
    """Every way to split a numeric column, as rows that are true on the right."""
    is_missing = np.isnan(values)
    above = values > np.unique(values[~is_missing])[:, None]
    return np.vstack([above, above | is_missing]) if is_missing.any() else above


def subsets(values):
    """Every way to split a categorical column, in which a blank is one more category."""
    kinds, places = np.unique(values, return_inverse=True)
    return np.array(list(itertools.product([False, True], repeat=len(kinds))))[:, places]


def best_gain(criterion, x, y, weights, **limits):
    found = [gains(criterion, y, weights, cuts(values), **limits) for values in x.T]
    return np.concatenate(found).max(initial=-np.inf)


def same_trees(first, second):
    pairs = zip(first.grown.trees, second.grown.trees, strict=True)
    return all(np.array_equal(one.nodes, other.nodes) for one, other in pairs)


def mixed_forest(criterion="squared_error", n_rows=200, n_outputs=1, is_wide=False, **options):
    """A forest on numbers, categories and blanks; and its matrix and target."""
    x, y = table(20, n_rows, criterion, missing=0.08, n_outputs=n_outputs)
    x[:, 2] += 3
    if is_wide:
        x = x + np.array([1e9, 0, 0, 0, 0])
    forest = fit(x, y, criterion, levels={2: 12}, **{"n_trees": 6, "max_features": 2} | options)
    assert forest.needs_float64 == is_wide
    return forest, x, y
