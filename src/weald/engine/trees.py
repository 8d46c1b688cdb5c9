"""A fitted tree, in the form that prediction reads.

Nodes are numbered level by level, so the children of the k-th split are nodes 2k + 1 and 2k + 2.
A node is two words, 32 bits each unless the forest needs more:

    test   a split's threshold as an ordered key; a subset's place; or a leaf's payload
    link   | distance to the left child | is a subset | missing go right | column |

A leaf is at distance 0 from its child and reads a spare column of zeros, so it leads to itself.
Its payload is a class if it is below `n_classes`, and otherwise counts on into `values`.
"""

from typing import NamedTuple

import numpy as np

from weald.engine.jit import inline, lean_kernel


class Layout(NamedTuple):
    n_columns: int
    n_classes: int  # 0 unless leaves can name a class.
    width: int  # Of a row of values.
    is_wide: bool

    @property
    def column_bits(self) -> int:
        return self.n_columns.bit_length()

    @property
    def word(self) -> type:
        return np.int64 if self.is_wide else np.uint32

    def holds(self, n_leaves: int) -> bool:
        return self.is_wide or (n_leaves + 1).bit_length() + self.column_bits + 2 <= 32


class Tree(NamedTuple):
    nodes: np.ndarray
    values: np.ndarray
    # The codes (level + 1) that go right: a count and a sorted list, or minus a count of bit words.
    subsets: np.ndarray
    gains: np.ndarray  # By split. Impurities are times the weight, in units of `unit`.
    leaf_sizes: np.ndarray
    leaf_weights: np.ndarray
    leaf_impurities: np.ndarray
    unit: float
    depth: int
    number: int  # With the seed, this keys the tree's random streams.


class Structure(NamedTuple):
    """A tree's nodes as plain arrays."""

    is_split: np.ndarray  # By node.
    columns: np.ndarray  # This and the next three are by split.
    missing_right: np.ndarray
    is_subset: np.ndarray
    tests: np.ndarray  # Rows go right above this threshold; or the subset's place.
    payloads: np.ndarray  # By leaf.


@inline
def narrow_key(value: np.float32) -> int:
    """Unsigned integers in the order of the floats, which compare faster."""
    bits = np.float32(value + np.float32(0.0)).view(np.int32)
    return np.uint32(bits ^ ((bits >> 31) | -(2**31)))  # type: ignore[return-value]


@inline
def wide_key(value: float) -> int:
    bits = np.float64(value + 0.0).view(np.int64)
    return bits ^ ((bits >> 63) & (2**63 - 1))  # type: ignore[return-value]


@inline
def order_key(value: float, is_wide: bool) -> int:
    return wide_key(value) if is_wide else narrow_key(np.float32(value))


def unpack(nodes: np.ndarray, layout: Layout) -> Structure:
    bits = layout.column_bits
    is_split = nodes[:, 1] >> (bits + 2) > 0
    keys, links = nodes.compress(is_split, axis=0).T
    is_subset = links & (2 << bits) > 0
    if layout.is_wide:
        tests = (keys ^ ((keys >> 63) & (2**63 - 1))).view(np.float64)
    else:
        tests = np.where(keys >> 31, keys ^ np.uint32(2**31), ~keys).view(np.float32)
    if is_subset.any():
        tests = np.where(is_subset, keys, np.where(is_subset, 0, tests))
    columns = (links & (2**bits - 1)).astype(np.int64)
    payloads = nodes[:, 0].compress(~is_split).astype(np.int64)
    return Structure(is_split, columns, links & (1 << bits) > 0, is_subset, tests, payloads)


def repack(structure: Structure, layout: Layout) -> np.ndarray:
    """The nodes of one tree, from plain arrays."""
    nodes: np.ndarray = np.empty((len(structure.is_split), 2), layout.word)
    tests, sizes = np.asarray(structure.tests, np.float64), (layout.n_columns, layout.column_bits)
    _write_nodes(nodes, *sizes, *structure[:4], tests, structure.payloads)
    return nodes


@lean_kernel
def _write_nodes(
    nodes_out: np.ndarray,
    n_columns: int,
    bits: int,
    is_split: np.ndarray,
    columns: np.ndarray,
    missing_right: np.ndarray,
    is_subset: np.ndarray,
    tests: np.ndarray,
    payloads: np.ndarray,
) -> None:
    n_splits = 0
    for node in range(len(is_split)):
        if not is_split[node]:
            nodes_out[node, 0], nodes_out[node, 1] = payloads[node - n_splits], n_columns
            continue
        test, column, subset = tests[n_splits], columns[n_splits], is_subset[n_splits]
        nodes_out[node, 0] = int(test) if subset else order_key(test, nodes_out.itemsize == 8)
        distance = 2 * n_splits + 1 - node
        nodes_out[node, 1] = make_link(distance, subset, missing_right[n_splits], column, bits)
        n_splits += 1


def node_totals(
    is_split: np.ndarray, at_leaves: np.ndarray, at_splits: np.ndarray | None = None
) -> np.ndarray:
    """For every node, the sum over itself and all the nodes below it."""
    totals = np.zeros((len(is_split), *at_leaves.shape[1:]))
    totals[~is_split] = at_leaves
    if at_splits is not None:
        totals[is_split] = at_splits
    _add_children(np.flatnonzero(is_split), totals.reshape(len(totals), -1))
    return totals


@lean_kernel
def _add_children(splits: np.ndarray, totals: np.ndarray) -> None:
    for split in range(len(splits) - 1, -1, -1):
        for part in range(totals.shape[1]):
            totals[splits[split], part] += totals[2 * split + 1, part] + totals[2 * split + 2, part]


def leaf_values(tree: Tree, payloads: np.ndarray, layout: Layout) -> np.ndarray:
    values = np.zeros((len(payloads), layout.width))
    is_pure = payloads < layout.n_classes
    values[is_pure, payloads[is_pure]] = 1.0
    values[~is_pure] = tree.values[payloads[~is_pure] - layout.n_classes]
    return values


def node_values(tree: Tree, structure: Structure, layout: Layout) -> np.ndarray:
    """Each node's prediction: the weighted mean of its leaves'."""
    at_leaves = leaf_values(tree, structure.payloads, layout)
    shares = tree.leaf_weights[:, None] / tree.leaf_weights.sum()
    values = node_totals(structure.is_split, at_leaves * shares)
    values /= node_totals(structure.is_split, shares)
    values[~structure.is_split] = at_leaves
    return values


def node_impurities(tree: Tree, is_split: np.ndarray) -> np.ndarray:
    totals = node_totals(is_split, tree.leaf_impurities, tree.gains)
    return totals / node_totals(is_split, tree.leaf_weights) * tree.unit


def left_children(is_split: np.ndarray) -> np.ndarray:
    """By node; -1 for a leaf."""
    return np.where(is_split, 2 * np.cumsum(is_split) - 1, -1)


def subset_levels(subsets: np.ndarray, place: int) -> np.ndarray:
    """The category numbers that a split sends right."""
    count = int(subsets[place])
    codes = subsets[place + 1 : place + 1 + abs(count)]
    if count < 0:
        codes = np.flatnonzero(np.unpackbits(codes.astype("<i4").view(np.uint8), bitorder="little"))
    return codes[codes > 0] - 1


@inline
def make_link(distance: int, is_subset: bool, missing_right: bool, column: int, bits: int) -> int:
    return ((distance << 2 | is_subset << 1 | missing_right) << bits) | column


@lean_kernel
def depth_of(is_split: np.ndarray) -> int:
    """The depth of the tree whose nodes these are, or -1 if they form none."""
    n_born, level_end, depth = 1, 1, 0
    for node in range(len(is_split)):
        if node >= n_born:
            return -1
        if node == level_end:
            depth, level_end = depth + 1, n_born
        n_born += 2 * is_split[node]
    return depth if n_born == len(is_split) else -1
