"""Trees as the attributes of TreeEnsembleRegressor, since skl2onnx refuses the later TreeEnsemble.

That operator has no subsets. So a split on one is a chain of tests for equality, one for each
category that goes right, and all of them lead to the same right child.
"""

from typing import Any

import numpy as np
from onnx import numpy_helper

from weald.engine.prediction.ensemble import Ensemble
from weald.engine.trees import UnpackedTree

_MODES = np.array(["LEAF", "BRANCH_GT", "BRANCH_EQ"], object)
_LEAF, _GREATER, _EQUAL = range(3)


def regressor_attributes(ensemble: Ensemble) -> dict[str, Any]:
    trees = [_attributes(nodes, place) for place, nodes in enumerate(ensemble.all_unpacked())]
    joined = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
    return {"n_targets": ensemble.layout.width} | {
        name: numpy_helper.from_array(values) if name.endswith("tensor") else values.tolist()
        for name, values in joined.items()
    }


def _attributes(nodes: UnpackedTree, place: int) -> dict[str, np.ndarray]:
    parents = np.flatnonzero(nodes.is_split)
    # A chain ends in a threshold that no category passes, or onnxruntime 1.32 may merge two.
    chains = {
        parents[split]: [*nodes.levels_right(split), np.inf]
        for split in np.flatnonzero(nodes.is_subset).tolist()
    }
    lengths = np.ones(len(nodes.is_split), np.intp)
    lengths[list(chains)] = list(map(len, chains.values()))
    firsts = np.cumsum(lengths) - lengths

    def spread(at_splits: np.ndarray) -> np.ndarray:
        """A value for each of the operator's nodes, which is 0 at a leaf."""
        values = np.zeros(len(lengths), np.result_type(at_splits, np.int64))
        values[parents] = at_splits
        return values.repeat(lengths)

    lefts = nodes.lefts[parents]
    tests, if_false = spread(nodes.tests.astype(float)), spread(firsts[lefts])
    modes = spread(np.full(len(parents), _GREATER))
    for node, levels in chains.items():
        first, last = firsts[node], firsts[node] + len(levels) - 1
        tests[first : last + 1], if_false[first:last] = levels, np.arange(first, last) + 1
        modes[first:last] = _EQUAL
    # Each leaf gives its first value, even if that is 0, since the operator needs some.
    is_given = (nodes.leaf_values != 0) | (np.arange(nodes.leaf_values.shape[1]) == 0)
    leaves, targets = np.nonzero(is_given)
    return {
        "nodes_treeids": np.full(len(tests), place),
        "nodes_nodeids": np.arange(len(tests)),
        "nodes_modes": _MODES[modes],
        "nodes_featureids": spread(nodes.columns),
        "nodes_values_as_tensor": tests,
        "nodes_missing_value_tracks_true": spread(nodes.missing_right),
        "nodes_truenodeids": spread(firsts[lefts + 1]),
        "nodes_falsenodeids": if_false,
        "target_treeids": np.full(len(leaves), place),
        "target_nodeids": firsts[~nodes.is_split][leaves],
        "target_ids": targets,
        "target_weights_as_tensor": nodes.leaf_values[is_given],
    }
