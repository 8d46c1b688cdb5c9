"""A list of trees, ready for the prediction kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from weald.engine.extensions.spans import Floats, Ints, Longs, Words
from weald.engine.extensions.structs import Struct
from weald.engine.prediction.routing import find_listed_columns, routed
from weald.engine.trees import Layout, Tree, UnpackedTree, repack, unpack

_NODES_WORTH_THREADS = 2_000  # With smaller trees, the threads would only wait for the GIL.


class Packed(Struct):
    """An ensemble as the kernels take it."""

    n_trees: int
    nodes: list[Words]
    values: list[Floats]
    subsets: list[Ints]
    n_columns: int
    column_bits: int
    n_classes: int
    width: int
    rounds: bool
    level_columns: Longs
    n_level_columns: int
    kept: Longs  # For each key of a row: 0 where its column's tests are masks, and otherwise -1.
    has_lists: bool
    class_bounds: Longs  # Where each output's classes start in a row of values.
    n_class_outputs: int


@dataclass(frozen=True, eq=False)
class Ensemble:
    trees: Sequence[Tree]
    layout: Layout
    rounds: bool  # It was trained on float32, so its input is rounded likewise.
    level_columns: tuple[int, ...]  # The columns that hold categories.
    class_counts: tuple[int, ...]  # The number of classes in each output. Empty for numbers.

    @cached_property
    def packed(self) -> Packed:
        return self._pack(threads=1)

    def prepare(self, threads: int) -> None:
        """Make `packed` on several threads, as it copies every tree that has categories."""
        if "packed" not in vars(self):
            is_much = self.level_columns and self.mean_nodes > _NODES_WORTH_THREADS
            vars(self)["packed"] = self._pack(threads if is_much else 1)

    def _pack(self, threads: int) -> Packed:
        layout, trees = self.layout, self.trees
        is_listed = find_listed_columns(trees, layout, threads)
        nodes, subsets = zip(*routed(trees, layout, is_listed, threads), strict=True)
        kept = np.full(2 << layout.column_bits, -1, np.int64)
        kept[[column for column in self.level_columns if not is_listed[column]]] = 0
        return Packed(
            n_trees=len(self.trees),
            nodes=[words.view(np.uint32) for words in nodes],
            values=[tree.values for tree in self.trees],
            subsets=subsets,
            n_columns=self.layout.n_columns,
            column_bits=self.layout.column_bits,
            n_classes=self.layout.n_classes,
            width=self.layout.width,
            rounds=self.rounds,
            level_columns=np.array(self.level_columns, np.int64),
            n_level_columns=len(self.level_columns),
            kept=kept,
            has_lists=is_listed.any(),
            class_bounds=self.class_bounds,
            n_class_outputs=len(self.class_counts),
        )

    @cached_property
    def class_bounds(self) -> np.ndarray:
        return np.cumsum([0, *self.class_counts], dtype=np.int64)

    @cached_property
    def mean_nodes(self) -> int:
        return sum(len(tree.nodes) for tree in self.trees) // len(self.trees)

    @cached_property
    def most_nodes(self) -> int:
        return max(len(tree.nodes) for tree in self.trees)

    def unpacked(self, place: int) -> UnpackedTree:
        return UnpackedTree(self.trees[place], self.layout)

    def all_unpacked(self) -> Iterator[UnpackedTree]:
        return map(self.unpacked, range(len(self.trees)))

    def with_hard_votes(self) -> "Ensemble":
        """Each leaf gives its whole vote to its leading class."""
        trees = []
        for tree in self.trees:
            votes = np.zeros_like(tree.values)
            places = self.winners(tree.values) + self.class_bounds[:-1]
            np.put_along_axis(votes, places, 1.0, axis=1)
            trees.append(tree._replace(values=votes))
        return replace(self, trees=trees)

    def winners(self, values: np.ndarray) -> np.ndarray:
        """The leading class of each output, along the last axis."""
        outputs = np.split(values, self.class_bounds[1:-1], axis=-1)
        return np.stack([output.argmax(axis=-1) for output in outputs], axis=-1)

    def joined(self, other: "Ensemble") -> "Ensemble":
        """These trees, then the other's, which has the same columns and classes."""
        layout = self.layout._replace(is_wide=self.layout.is_wide or other.layout.is_wide)
        trees = [
            tree
            if part.layout == layout
            else tree._replace(nodes=repack(unpack(tree.nodes, part.layout), layout))
            for part in (self, other)
            for tree in part.trees
        ]
        return replace(self, trees=trees, layout=layout, rounds=self.rounds and other.rounds)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}
