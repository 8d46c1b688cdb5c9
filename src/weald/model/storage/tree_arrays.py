"""Convert trees to and from flat arrays, with checks that keep damaged files from the kernels."""

import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np

from weald.engine.prediction.ensemble import Ensemble
from weald.engine.trees import Structure, Tree, depth_of, repack, unpack
from weald.model.storage.archive import narrowed, require, take, within

_LARGEST = sys.float_info.max


def trees_to_arrays(ensemble: Ensemble) -> dict[str, np.ndarray]:
    trees = ensemble.trees
    joined = unpack(np.concatenate([tree.nodes for tree in trees]), ensemble.layout)
    arrays = {
        "tree_sizes": np.array([(len(t.gains), len(t.values), len(t.subsets)) for t in trees]),
        "tree_numbers": np.array([tree.number for tree in trees]),
        "tree_units": np.array([tree.unit for tree in trees]),
        "is_split": np.packbits(joined.is_split),
        "missing_right": np.packbits(joined.missing_right),
        "columns": joined.columns,
        "tests": joined.tests,
        "payloads": joined.payloads,
    }
    for name in ("values", "subsets", "gains", "leaf_sizes", "leaf_weights", "leaf_impurities"):
        arrays[name] = np.concatenate([getattr(tree, name) for tree in trees])
    return {name: narrowed(array) for name, array in arrays.items()}


def trees_from_arrays(arrays: dict[str, np.ndarray], empty: Ensemble) -> Ensemble:
    """Build and check the stored trees. The ensemble `empty` describes columns and classes."""
    layout = empty.layout
    sizes = take(arrays, "tree_sizes", np.int64, (-1, 3))
    require(len(sizes) and within(sizes, 0, 2**30), "a tree has an impossible size")
    require(layout.holds(int(sizes[:, 0].max()) + 1), "a tree is too large for its nodes")
    splits, leaves = sizes[:, 0], sizes[:, 0] + 1

    def by_tree(
        name: str, dtype: type, counts: np.ndarray, *bounds: float, width: tuple[int, ...] = ()
    ) -> list[np.ndarray]:
        array = take(arrays, name, dtype, (int(counts.sum()), *width))
        require(within(array, *bounds), f"{name} is out of range")
        return _pieces(array, counts)

    def bits_by_tree(name: str, counts: np.ndarray) -> list[np.ndarray]:
        bits = np.unpackbits(take(arrays, name, np.uint8, ((int(counts.sum()) + 7) // 8,)))
        return _pieces(bits.view(np.bool_), counts)

    value_range = (0, 1 + 1e-9) if empty.class_counts else (-_LARGEST, _LARGEST)
    structures = zip(
        bits_by_tree("is_split", splits + leaves),
        by_tree("columns", np.int64, splits, 0, layout.n_columns - 1),
        bits_by_tree("missing_right", splits),
        by_tree("tests", np.float64, splits, -np.inf, np.inf),
        by_tree("payloads", np.int64, leaves, 0, 2**31),
        strict=True,
    )
    contents = zip(
        by_tree("values", np.float64, sizes[:, 1], *value_range, width=(layout.width,)),
        by_tree("subsets", np.int32, sizes[:, 2], -np.inf, np.inf),
        by_tree("gains", np.float64, splits, 0, _LARGEST),
        by_tree("leaf_sizes", np.uint32, leaves, 1, np.inf),
        by_tree("leaf_weights", np.float64, leaves, 1e-300, 1e300),
        by_tree("leaf_impurities", np.float64, leaves, 0, _LARGEST),
        strict=True,
    )
    units = take(arrays, "tree_units", np.float64, (len(sizes),))
    require(within(units, 1e-300, 1e300), "a tree has no unit")
    numbers = take(arrays, "tree_numbers", np.int64, (len(sizes),))
    has_levels = np.isin(np.arange(layout.n_columns), empty.level_columns)
    trees = []
    for plain, content, unit, number in zip(structures, contents, units, numbers, strict=True):
        is_split, columns, missing_right, tests, payloads = plain
        depth = depth_of(is_split)
        require(depth >= 0, "a tree's nodes do not form a tree")
        require(payloads.max() < layout.n_classes + len(content[0]), "a leaf has no value")
        is_subset = has_levels[columns]
        if empty.level_columns:
            _check_subsets(tests[is_subset], content[1])
        structure = Structure(is_split, columns, missing_right, is_subset, tests, payloads)
        nodes = repack(structure, layout)
        trees.append(Tree._make((nodes, *content, float(unit), depth, int(number))))
    return replace(empty, trees=trees)


def _pieces(array: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """Split an array by these counts. `np.split` would take a third of a small forest's loading."""
    return [array[start:end] for start, end in pairwise([0, *np.cumsum(counts).tolist()])]


def _check_subsets(places: np.ndarray, subsets: np.ndarray) -> None:
    require(within(places, 0, len(subsets) - 1), "a split has no subset")
    starts = places.astype(np.int64)
    lengths = np.abs(subsets[starts].astype(np.int64))
    require(((lengths > 0) & (starts + lengths < len(subsets))).all(), "a subset is cut short")
