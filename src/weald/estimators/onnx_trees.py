"""Trees as the attributes of ONNX's TreeEnsemble operator.

One of its leaves adds to one target. A tree with mixed leaves so becomes several layers: the k-th
holds each leaf's k-th value that is not zero, and only the branches that lead to such leaves.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from weald.engine.prediction.ensemble import Ensemble
from weald.engine.trees import UnpackedTree, node_totals

_GREATER, _MEMBER = 3, 6
# A split as the operator's `nodes_*` attributes. Its true branch is the right child.
_SPLIT = np.dtype(
    [
        ("featureids", np.int32),
        ("modes", np.uint8),
        ("splits", np.float64),
        ("missing_value_tracks_true", np.bool_),
        ("truenodeids", np.int32),
        ("trueleafs", np.bool_),
        ("falsenodeids", np.int32),
        ("falseleafs", np.bool_),
    ]
)


class _Layer(NamedTuple):
    """A tree of one-valued leaves. Leaf 0 adds nothing, and stands for each branch that was cut."""

    splits: np.ndarray
    members: list[np.ndarray]  # ONNX's word for the categories that each subset sends right.
    targets: np.ndarray
    weights: np.ndarray


def ensemble_attributes(ensemble: Ensemble) -> dict[str, np.ndarray]:
    layers, roots, n_splits, n_leaves = [], [], 0, 0
    for layer in (layer for nodes in ensemble.all_unpacked() for layer in _layers(nodes)):
        layers.append(_placed(layer, n_splits, n_leaves))
        roots.append(n_splits)
        n_splits, n_leaves = n_splits + len(layer.splits), n_leaves + len(layers[-1].weights)
    splits = np.concatenate([layer.splits for layer in layers])
    attributes = {f"nodes_{name}": splits[name] for name in _SPLIT.names or ()}
    if members := [listed for layer in layers for listed in layer.members]:
        attributes["membership_values"] = np.concatenate(members)
    return attributes | {
        "tree_roots": np.array(roots),
        "leaf_targetids": np.concatenate([layer.targets for layer in layers]),
        "leaf_weights": np.concatenate([layer.weights for layer in layers]),
    }


def _layers(nodes: UnpackedTree) -> Iterator[_Layer]:
    values = nodes.leaf_values
    members = {
        split: np.append(levels, np.nan)
        for split in np.flatnonzero(nodes.is_subset).tolist()
        if len(levels := nodes.levels_right(split))
    }
    counts = np.count_nonzero(values, axis=1)
    order = np.argsort(values == 0, axis=1, kind="stable")
    for rank in range(max(1, counts.max())):
        leaves = np.flatnonzero(counts > rank)
        is_kept = node_totals(nodes.is_split, counts > rank) > 0
        splits, listed = _kept_splits(nodes, is_kept, members)
        targets = order[leaves, rank]
        weights = np.append(0.0, values[leaves, targets])
        yield _Layer(_spaced(splits), listed, np.append(0, targets), weights)


def _kept_splits(
    nodes: UnpackedTree, is_kept: np.ndarray, members: dict[int, np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    is_inner, is_leaf = is_kept & nodes.is_split, is_kept & ~nodes.is_split
    places = np.where(is_inner, np.cumsum(is_inner) - 1, np.cumsum(is_leaf) * is_leaf)
    if not is_inner.any():  # A lone leaf is written as a split with that leaf on both sides.
        return np.array([(0, _GREATER, 0, False, places[0], True, places[0], True)], _SPLIT), []
    kept, lefts = np.flatnonzero(is_kept[nodes.is_split]), nodes.lefts
    is_member = np.isin(kept, list(members))
    splits = np.empty(len(kept), _SPLIT)
    splits["featureids"] = nodes.columns[kept]
    splits["modes"] = np.where(is_member, _MEMBER, _GREATER)
    # An empty subset sends only missing values right, as does a threshold of infinity.
    splits["splits"] = np.where(nodes.is_subset, np.inf, nodes.tests)[kept]
    splits["missing_value_tracks_true"] = nodes.missing_right[kept]
    for side, children in [("false", lefts[is_inner]), ("true", lefts[is_inner] + 1)]:
        splits[f"{side}nodeids"], splits[f"{side}leafs"] = places[children], ~is_inner[children]
    return splits, [members[split] for split in kept[is_member].tolist()]


def _spaced(splits: np.ndarray) -> np.ndarray:
    """Put a split that no row passes between a subset and one on its false branch.

    onnxruntime 1.32 merges the two if their true leaves have one weight, even for other targets.
    """
    is_member = splits["modes"] == _MEMBER
    parents = np.flatnonzero(is_member & ~splits["falseleafs"])
    parents = parents[is_member[splits["falsenodeids"][parents]]]
    spacers = np.array([(0, _GREATER, np.inf, False, 0, True, 0, False)], _SPLIT)
    spacers = spacers.repeat(len(parents))
    spacers["falsenodeids"] = splits["falsenodeids"][parents]
    splits["falsenodeids"][parents] = len(splits) + np.arange(len(parents))
    return np.concatenate([splits, spacers])


def _placed(layer: _Layer, first_split: int, first_leaf: int) -> _Layer:
    """Number the splits and leaves on from those of the earlier layers."""
    splits = layer.splits.copy()
    for side in ("true", "false"):
        splits[f"{side}nodeids"] += np.where(splits[f"{side}leafs"], first_leaf, first_split)
    root = splits[0]
    if root["truenodeids"] != root["falsenodeids"] or root["trueleafs"] == root["falseleafs"]:
        return layer._replace(splits=splits)
    # onnxruntime may take a root for a lone leaf if a leaf and a split below it share a number.
    targets, weights = np.append(0, layer.targets), np.append(0.0, layer.weights)
    return _placed(layer, first_split, first_leaf + 1)._replace(targets=targets, weights=weights)
