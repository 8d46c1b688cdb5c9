"""Shuffle a table's rows at random into parts, each a fair sample of the whole.

Rows travel as the results of plain tasks, which workers spill to disk as their memory limit asks.
The buffers of Dask's own shuffle take no notice of that limit, and its order varies between runs.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from weald.cluster.lazy import in_one_task
from weald.cluster.partitioned.partitions import Partition
from weald.cluster.partitioned.survey import Survey
from weald.options.table import Settings
from weald.schema.labels import category_label

# Arrays with an entry for each row: "matrix", "targets" and perhaps "weights" and "groups".
# A class among the targets is its place in the classes of the whole table.
Rows = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Shuffle:
    """Each row gets a random key, which decides its part. The rows of a group share one."""

    survey: Survey
    settings: Settings
    n_possible: int  # The parts that the table would fill.
    n_parts: int  # How many of those have trees grown on them. The others are never made.

    def parts(self, partitions: Sequence[Any]) -> list[Any]:
        """Delayed `Rows` for each part."""
        shuffle, name = in_one_task(self), f"weald-shuffle-{secrets.token_hex(16)}"
        pieces = [dask.delayed(Shuffle._split)(shuffle, *pair) for pair in enumerate(partitions)]
        # Neighbours pool their rows first, so that the pieces number no more than parts squared.
        pools = np.array_split(range(len(partitions)), self.n_parts)
        graph: dict[Any, Any] = {}
        for pool, numbers in enumerate(pools):
            graph[f"{name}-pool", pool] = _pool, [pieces[number].key for number in numbers]
            for part in range(self.n_parts):
                graph[f"{name}-piece", pool, part] = getitem, (f"{name}-pool", pool), part
        for part in range(self.n_parts):
            graph[name, part] = _join, [(f"{name}-piece", pool, part) for pool in range(len(pools))]
        whole = HighLevelGraph.from_collections(name, graph, dependencies=pieces)
        return [Delayed((name, part), whole, layer=name) for part in range(self.n_parts)]

    def _split(self, number: int, partition: Partition) -> list[Rows]:
        if not (n_rows := len(partition.y)):
            return [{}] * self.n_parts
        schema, task = self.survey.schema, self.survey.task
        rows = {
            "matrix": schema.encode(partition.table).astype(self.survey.dtype, copy=False),
            "targets": task.read(partition.y, n_rows).values,
        }
        if partition.weights is not None:
            rows["weights"] = partition.weights.astype(np.float64)
        if partition.groups is None:
            random = np.random.default_rng([self.settings.stream_seed, number])
            keys = random.integers(2**64, size=n_rows, dtype=np.uint64)
        else:
            keys = rows["groups"] = self._group_keys(partition.groups)
        parts = (keys % np.uint64(self.n_possible)).astype(np.intp)
        ends = np.bincount(parts, minlength=self.n_possible).cumsum()
        by_part = np.split(np.argsort(parts, kind="stable"), ends)[: self.n_parts]
        return [{name: values[chosen] for name, values in rows.items()} for chosen in by_part]

    def _group_keys(self, groups: np.ndarray) -> np.ndarray:
        import pandas as pd

        codes, distinct = pd.factorize(groups)
        labels = np.array([category_label(label) for label in distinct], object)
        return pd.util.hash_array(labels, hash_key=f"{self.settings.stream_seed:016x}")[codes]


def _pool(pieces: list[list[Rows]]) -> list[Rows]:
    return pieces[0] if len(pieces) == 1 else list(map(_join, zip(*pieces, strict=True)))


def _join(pieces: Sequence[Rows]) -> Rows:
    filled = [piece for piece in pieces if piece]
    names = filled[0] if filled else ()
    return {name: np.concatenate([piece[name] for piece in filled]) for name in names}
