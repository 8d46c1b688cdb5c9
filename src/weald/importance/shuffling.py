"""What the kinds of permutation importance share: their rows, and the forest under a shuffle."""

from collections.abc import Callable
from typing import Any

import numpy as np

from weald.engine.prediction.keys import keys_of
from weald.engine.threads import slices
from weald.errors import WealdError
from weald.forest.forest import Forest
from weald.importance.moves import shuffle_columns
from weald.importance.tallies import value_tally
from weald.tasks import Target

MOST_CELLS = 2**22  # In any block of keys or of changes.
_MOST_ROWS = 4096


def truth_of(forest: Forest, target: Target) -> Target:
    """A target in the forest's own classes, and on the scale that its trees fit."""
    if (n_outputs := target.values.shape[1]) != forest.n_outputs:
        raise WealdError(f"y has {n_outputs} outputs, but the forest has {forest.n_outputs}.")
    return forest.task.converted(target).scaled(forest.settings)


def random_stream(forest: Forest, number: int) -> np.random.Generator:
    """Stream 0 serves the whole forest, and those from 1 its trees."""
    return np.random.default_rng([forest.settings.stream_seed, number])


def rows_left_out(forest: Forest, n_rows: int) -> Callable[[int], np.ndarray]:
    """A function from a tree's place to the mask of its out-of-bag rows."""
    if n_rows != forest.n_training_rows:
        raise WealdError(
            f"Out-of-bag importance needs the {forest.n_training_rows} training rows in "
            f"their order, but got {n_rows}. For other rows, use kind='held_out'."
        )
    if forest.out_of_bag is not None:
        return forest.out_of_bag.left_out
    counts_of = forest.bag_counter()
    return lambda tree: counts_of(tree) == 0


def tree_batches(rows: np.ndarray, row_cells: int, random: np.random.Generator) -> list[np.ndarray]:
    """A tree's rows in random batches that fit in memory. Each is shuffled within itself."""
    height = max(256, 4 * MOST_CELLS // row_cells)
    if len(rows) <= height:
        return [rows] if len(rows) else []
    return list(map(np.sort, np.array_split(random.permutation(rows), -(-len(rows) // height))))


def forest_batches(forest: Forest, n_rows: int, n_repeats: int) -> list[slice]:
    """Batches of rows whose `shuffled_values` fit in memory."""
    row_cells = len(forest.schema.names) * (n_repeats + 1) * forest.width
    return slices(n_rows, min(max(1, MOST_CELLS // row_cells), _MOST_ROWS, n_rows // 8 + 1))


def with_shuffled(matrix: Any, variables: np.ndarray, donors: np.ndarray) -> Any:
    """A copy of a dense or sparse matrix, whose rows take these variables from `donors`."""
    given = matrix[:, variables][donors]
    if isinstance(matrix, np.ndarray):
        shuffled = matrix.copy()
        shuffled[:, variables] = given
        return shuffled
    from scipy import sparse

    places = np.arange(matrix.shape[1])
    places[variables] = len(places) + np.arange(len(variables))
    return sparse.hstack([matrix, given], format="csr")[:, places]


def shuffled_values(
    forest: Forest, matrix: Any, rows: np.ndarray, donors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The forest's values for `rows`, and those with each variable in turn taken from `donors`.

    `donors` is `(repeats, rows)`, and the second result `(variables, repeats, rows, values)`.
    """
    if forest.score_forests:
        by_score = [shuffled_values(each, matrix, rows, donors) for each in forest.score_forests]
        before, after = (np.concatenate(each, axis=-1) for each in zip(*by_score, strict=True))
        return forest.link.predictions(before), forest.link.predictions(after)
    ensemble = forest.ensemble
    keys = keys_of(ensemble, matrix[np.append(rows, donors)])
    places = len(rows) + np.arange(donors.size).reshape(1, *donors.shape)
    changes = np.zeros((matrix.shape[1], *donors.shape, ensemble.layout.width))
    shuffle_columns(ensemble.packed, (0, forest.n_trees), keys, places, value_tally(changes))
    before = forest.scores(matrix[rows], threads=1)
    return before, before + changes / forest.n_trees
