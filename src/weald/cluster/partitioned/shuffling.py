"""Deal a table's rows at random into parts, each a fair sample of the whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from weald.cluster.lazy import in_one_task
from weald.cluster.partitioned.partitions import Partition
from weald.cluster.partitioned.survey import Survey
from weald.forest.labels import category_label
from weald.forest.settings import Settings
from weald.forest.targets import read_target


class Part(NamedTuple):
    matrix: np.ndarray
    targets: np.ndarray  # (rows, outputs): numbers, or places among the whole table's classes.
    weights: np.ndarray | None
    groups: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Deck:
    """How encoded rows travel: as a frame of numbers, with a random ticket that decides the part.

    The rows of a group share a ticket. A second random number fixes the order within a part, which
    Dask's shuffle leaves to chance.
    """

    survey: Survey
    settings: Settings
    has_weights: bool
    has_groups: bool
    share: float  # Of the rows. Parts that no tree would be grown on are never made.

    def deal(self, partitions: Sequence[Any], n_parts: int) -> list[Any]:
        """A delayed `Part` for each part."""
        deck = in_one_task(self)
        frames = [dask.delayed(Deck._pack)(deck, *pair) for pair in enumerate(partitions)]
        table = dd.from_delayed(frames, meta=self._empty(), verify_meta=False)
        shuffled = table.shuffle(on="ticket", npartitions=n_parts, ignore_index=True)
        return [dask.delayed(Deck._unpack)(deck, frame) for frame in shuffled.to_delayed()]

    def _empty(self) -> pd.DataFrame:
        kinds: dict[str, Any] = dict.fromkeys(self._variables, self.survey.dtype)
        kinds |= dict.fromkeys(self._outputs + ["weight"] * self.has_weights, np.float64)
        kinds |= dict.fromkeys(["ticket", "order"], np.uint64)
        return pd.DataFrame({name: np.empty(0, kind) for name, kind in kinds.items()})

    @property
    def _variables(self) -> list[str]:
        return [f"x{place}" for place in range(len(self.survey.schema.names))]

    @property
    def _outputs(self) -> list[str]:
        return [f"y{place}" for place in range(self.survey.n_outputs)]

    def _pack(self, number: int, partition: Partition) -> pd.DataFrame:
        if not (n_rows := len(partition.y)):
            return self._empty()
        random = np.random.default_rng([self.settings.stream_seed, number])
        tickets, order = random.integers(2**64, size=(2, n_rows), dtype=np.uint64)
        if partition.groups is not None:
            tickets = self._group_tickets(partition.groups)
        matrix = self.survey.schema.encode(partition.table).astype(self.survey.dtype, copy=False)
        target = read_target(partition.y, n_rows, Settings(self.settings.task), self.survey.classes)
        columns = dict(zip(self._variables, matrix.T, strict=True))
        columns.update(zip(self._outputs, target.values.T, strict=True))
        if partition.weights is not None:
            columns["weight"] = partition.weights.astype(np.float64)
        columns |= {"ticket": tickets, "order": order}
        kept = np.flatnonzero(tickets / 2**64 <= self.share)
        return pd.DataFrame({name: column[kept] for name, column in columns.items()}, copy=False)

    def _group_tickets(self, groups: np.ndarray) -> np.ndarray:
        codes, distinct = pd.factorize(groups)
        labels = np.array([category_label(label) for label in distinct], object)
        return pd.util.hash_array(labels, hash_key=f"{self.settings.stream_seed:016x}")[codes]

    def _unpack(self, frame: pd.DataFrame) -> Part:
        order = np.argsort(frame["order"].to_numpy())

        def gather(names: list[str], dtype: Any) -> np.ndarray:
            gathered = np.empty((len(names), len(order)), dtype)
            for name, column in zip(names, gathered, strict=True):
                frame[name].to_numpy().take(order, out=column, mode="clip")
            return gathered.T

        return Part(
            gather(self._variables, self.survey.dtype),
            gather(self._outputs, np.float64),
            gather(["weight"], np.float64)[:, 0] if self.has_weights else None,
            gather(["ticket"], np.uint64)[:, 0] if self.has_groups else None,
        )
