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

from weald.engine.jit import inline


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
    """A tree's nodes, or those of several trees in a row, as plain arrays."""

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
