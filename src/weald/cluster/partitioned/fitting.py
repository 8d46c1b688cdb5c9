"""Grow some of the trees on each part of a shuffled table, and merge them into one forest."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import dask
import numpy as np

from weald.cluster.partitioned.partitions import delayed_partitions
from weald.cluster.partitioned.shuffling import Rows, Shuffle
from weald.cluster.partitioned.survey import Survey, survey
from weald.engine.bags import Bags
from weald.engine.prediction.ensemble import Ensemble
from weald.engine.prediction.out_of_bag import out_of_bag_votes
from weald.errors import WealdError, WealdWarning
from weald.forest.constraints import column_constraints
from weald.forest.dataset import Dataset
from weald.forest.fitting import Fit
from weald.forest.forest import Forest
from weald.options.table import Settings
from weald.tasks import Target

_FEWEST_ROWS = 100  # No part is smaller than this.
_SAMPLE_ROWS = 100_000  # The out-of-bag score is taken on a sample of the rows.
_SAMPLE_VALUES = 2**24


@dataclass(frozen=True, eq=False)
class _Subforest:
    """One part's trees, and a sample of its rows with whether each tree's bag held them."""

    trees: Ensemble
    n_rows: int
    matrix: np.ndarray
    targets: np.ndarray
    in_bag: np.ndarray


def fit_partitioned(
    table: Any,
    columns: tuple[Any, Any, Any],
    settings: Settings,
    *,
    categorical: Any,
    weigh_classes: Callable[[tuple[np.ndarray, ...]], np.ndarray | None],
    client: Any,
    threads: int,
) -> tuple[Forest, tuple[np.ndarray, np.ndarray] | None]:
    """Fit on a Dask DataFrame or Array. `columns` are its y, weights and groups.

    `weigh_classes` sees the classes once they are known, and may give a weight to each.
    Without a `client`, Dask's default scheduler does the work. With the forest come, if the
    settings ask, the out-of-bag predictions of a sample of the rows, and their true targets.
    """
    if settings.quantiles:
        raise WealdError(
            "Quantiles need every training row in one place. Fit on a sample that fits in memory."
        )

    def compute(tasks: Any) -> Any:
        return dask.compute(tasks, scheduler=client)[0]

    partitions = delayed_partitions(table, columns, compute)
    found = survey(partitions, settings, categorical, compute)
    column_constraints(settings, found.schema)  # Bad options are refused before the shuffle.
    factors = weigh_classes(found.task.classes)
    possible = max(1, min(found.n_partitions, found.n_rows // _FEWEST_ROWS))
    n_parts = min(possible, settings.n_trees)
    if n_parts < possible:
        message = (
            f"Each tree grows on one of {possible:,} parts, so {n_parts:,} trees see only "
            f"{n_parts / possible:.0%} of the rows. Use more trees, or larger partitions."
        )
        warnings.warn(message, WealdWarning, stacklevel=4)
    parts = Shuffle(found, settings, possible, n_parts).parts(partitions)
    n_sampled = min(_SAMPLE_ROWS, _SAMPLE_VALUES // len(found.schema.names)) // n_parts + 1
    grow = partial(_grow_part, found, settings, factors, n_sampled if settings.out_of_bag else 0)
    shares = np.array_split(range(settings.n_trees), n_parts)
    subforests = compute(list(map(dask.delayed(grow), parts, shares)))
    trees = reduce(Ensemble.joined, (part.trees for part in subforests))
    n_rows = max(part.n_rows for part in subforests)
    forest = Forest(found.schema, settings, found.task.classes, trees, n_training_rows=n_rows)
    return forest, _out_of_bag(forest, subforests, threads) if settings.out_of_bag else None


def _grow_part(
    found: Survey,
    settings: Settings,
    class_weights: np.ndarray | None,
    n_sampled: int,
    part: Rows,
    numbers: np.ndarray,
) -> _Subforest:
    matrix, targets = part["matrix"], part["targets"]
    weights, groups = part.get("weights"), part.get("groups")
    if not len(matrix):
        raise WealdError("There are too few groups for so many partitions. Make those larger.")
    if class_weights is not None:
        factors = class_weights[targets[:, 0].astype(np.intp)]
        weights = factors if weights is None else factors * weights
    fit = Fit(Dataset(matrix, found.schema, Target(found.task, targets), weights, groups), settings)
    trees = fit.grow(numbers.tolist(), threads=1)
    random = np.random.default_rng(fit.settings.stream_seed)
    sample = random.choice(len(matrix), min(len(matrix), n_sampled), replace=False)
    in_bag = np.empty((len(numbers), 0), bool)
    if n_sampled:
        bags = Bags(fit.sampler, fit.settings.stream_seed)
        in_bag = np.stack([bags.counts(tree.number)[sample] > 0 for tree in trees.trees])
    return _Subforest(trees, len(matrix), matrix[sample], targets[sample], in_bag)


def _out_of_bag(
    forest: Forest, subforests: Sequence[_Subforest], threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The sampled rows' out-of-bag values and targets. A row is in no bag of another part."""
    values, truth, first = [], [], 0
    for part in subforests:
        own = np.packbits(part.in_bag, axis=1, bitorder="little")
        in_bag = np.zeros((forest.n_trees, own.shape[1]), np.uint8)
        in_bag[first : first + len(own)] = own
        first += len(own)
        votes = out_of_bag_votes(forest.ensemble, part.matrix, part.targets, in_bag, threads)
        values.append(votes.means[votes.counts > 0])
        truth.append(part.targets[votes.counts > 0])
    return np.concatenate(values), np.concatenate(truth)
