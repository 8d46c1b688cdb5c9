"""A forest's nodes and results, in the numbering and the shapes that scikit-learn gives them."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from weald.engine.prediction.ensemble import Ensemble
from weald.engine.prediction.paths import path_nodes
from weald.engine.threads import resolve_threads
from weald.engine.trees import UnpackedTree, node_totals
from weald.forest.forest import Forest
from weald.schema.encoding import Schema


def depth_first_numbers(nodes: UnpackedTree) -> np.ndarray:
    """scikit-learn's number for each node. It goes depth first, where weald goes by level."""
    is_split, n_splits = nodes.is_split, len(nodes.columns)
    sizes = node_totals(is_split, np.ones(n_splits + 1), np.ones(n_splits)).astype(np.intp)
    numbers = np.zeros(len(is_split), np.intp)
    parents = np.flatnonzero(is_split[:1])
    while len(parents):
        lefts = nodes.lefts[parents]
        numbers[lefts] = numbers[parents] + 1
        numbers[lefts + 1] = numbers[lefts] + sizes[lefts]
        level = np.arange(lefts[0], lefts[-1] + 2)
        parents = level[is_split[level]]
    return numbers


def path_indicator(
    ensemble: Ensemble, leaves: np.ndarray, numbers: list[np.ndarray], threads: int | None = None
) -> tuple[Any, np.ndarray]:
    """A sparse indicator of the nodes above these leaves, and each tree's first column."""
    columns, starts, firsts = path_nodes(ensemble, leaves, numbers, resolve_threads(threads))
    is_array = get_config().get("sparse_interface") == "sparray"
    parts, shape = (np.ones(len(columns), np.intp), columns, starts), (leaves.shape[1], firsts[-1])
    return (sparse.csr_array if is_array else sparse.csr_matrix)(parts, shape), firsts


def one_or_all(by_output: list[Any]) -> Any:
    """A list with an item for each output, or the bare item if there is just one."""
    return by_output[0] if len(by_output) == 1 else by_output


def probabilities_of(forest: Forest, values: np.ndarray) -> Any:
    return values if forest.n_outputs == 1 else forest.task.by_output(values)


def categorical_mask(schema: Schema) -> np.ndarray | None:
    mask = schema.levels[[span.start for span in schema.columns.values()]] > 0
    return mask if mask.any() else None
