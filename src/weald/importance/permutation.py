"""Permutation importance: the fall in a score when a variable is shuffled.

`held_out` scores the whole forest on new rows. `oob` scores each tree on its own out-of-bag rows
(Breiman 2001). `conditional` does too, but shuffles only among rows that the tree's cuts on the
associated variables keep together (Strobl et al. 2008).
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from weald.engine.prediction.keys import keys_of
from weald.engine.threads import parallel_map, resolve_threads
from weald.errors import WealdError
from weald.forest.forest import Forest
from weald.importance import shuffling
from weald.importance.conditioning import TreeGrid, associated_columns
from weald.importance.moves import shuffle_columns
from weald.importance.tallies import loss_tally

if TYPE_CHECKING:
    import pandas as pd

KINDS = ("held_out", "oob", "conditional")

Score = Callable[[np.ndarray, np.ndarray], float]
"""`score(variables, donors)`, where the rows take those variables from these places among them."""
Judge = Callable[[Forest, np.ndarray], Score | None]
"""How a forest, or one tree of it, is scored on some rows. None where they have no score."""


def permutation_importance(
    forest: Forest,
    matrix: Any,
    y: Any,
    kind: str = "held_out",
    n_repeats: int = 5,
    threads: int | None = None,
    sets: Mapping[Any, np.ndarray] | None = None,
    judge: Judge | None = None,
) -> "pd.DataFrame":
    """The `mean` and `std` over the repeats, by default of the fall in accuracy or R².

    `sets` names variables that are shuffled together; by default each is on its own.
    """
    import pandas as pd

    if kind not in KINDS:
        raise WealdError(f"kind must be one of {', '.join(map(repr, KINDS))}, not {kind!r}.")
    if not (isinstance(n_repeats, int | np.integer) and n_repeats >= 1):
        raise WealdError(f"n_repeats must be a whole number from 1, not {n_repeats!r}.")
    forest.check_width(matrix)
    truth = shuffling.truth_of(forest, forest.task.read(y, matrix.shape[0])).values
    shuffles = _Shuffles(forest, matrix, truth, kind, n_repeats)
    threads, names = resolve_threads(threads), list(sets or forest.schema.names)
    if sets is None and judge is None:
        falls = shuffles.of_forest(threads) if kind == "held_out" else shuffles.of_trees(threads)
    else:
        members = list(sets.values() if sets else np.arange(len(names))[:, None])
        falls = shuffles.of_sets(members, judge or shuffles.judge(threads))
    index = pd.Index(names, name="column", tupleize_cols=False)
    return pd.DataFrame({"mean": falls.mean(axis=1), "std": falls.std(axis=1)}, index=index)


class _Shuffles:
    """Each `of_` method gives the fall in the score, by variable or set and by repeat."""

    def __init__(
        self, forest: Forest, matrix: Any, truth: np.ndarray, kind: str, n_repeats: int
    ) -> None:
        self.forest, self.matrix, self.truth = forest, matrix, truth
        self.n_repeats, self.is_held_out = n_repeats, kind == "held_out"
        self.unit = forest.task.error_unit(truth)
        self.associated = None
        if kind == "conditional":
            self.associated = associated_columns(matrix, forest.schema)

    def of_forest(self, threads: int) -> np.ndarray:
        rows = np.arange(len(self.truth))
        donors = self._permutations(len(rows), shuffling.random_stream(self.forest, 0))

        def added_loss(batch: slice) -> np.ndarray:
            values = shuffling.shuffled_values(
                self.forest, self.matrix, rows[batch], donors[:, batch]
            )
            before, after = (self.forest.task.errors(each, self.truth[batch]) for each in values)
            return (after - before).sum(axis=-1)

        batches = shuffling.forest_batches(self.forest, len(rows), self.n_repeats)
        return np.sum(parallel_map(added_loss, batches, threads), axis=0) / len(rows) / self.unit

    def of_trees(self, threads: int) -> np.ndarray:
        ensemble, n_variables = self.forest.ensemble, self.matrix.shape[1]
        row_cells = n_variables * (1 if self.associated is None else self.n_repeats)

        def added_loss(tree: int, own: np.ndarray, random: np.random.Generator) -> np.ndarray:
            rises = np.zeros((n_variables, self.n_repeats))
            for rows in shuffling.tree_batches(own, row_cells, random):
                values, orders = self.matrix[rows], self._permutations(len(rows), random)
                donors = orders[None]
                if self.associated is not None:
                    grid = TreeGrid(ensemble.unpacked(tree), values, self.associated)
                    donors = grid.donors_by_variable(orders)
                keys, tally = keys_of(ensemble, values), loss_tally(self.truth[rows], rises)
                shuffle_columns(ensemble.packed, (tree, tree + 1), keys, donors, tally)
            return rises / len(own) / self.unit

        return self._mean_over_trees(added_loss, threads)

    def of_sets(self, sets: list[np.ndarray], judge: Judge) -> np.ndarray:
        """The long way, which predicts anew for every shuffle and so serves any score."""

        def falls(
            tree: int | None, rows: np.ndarray, random: np.random.Generator
        ) -> np.ndarray | None:
            score = judge(self.forest if tree is None else self.forest.only_tree(tree), rows)
            if score is None:
                return None
            orders, grid = self._permutations(len(rows), random), None
            is_read = np.full(self.matrix.shape[1], tree is None)
            if tree is not None:
                nodes = self.forest.ensemble.unpacked(tree)
                is_read[nodes.columns] = True
                if self.associated is not None:
                    grid = TreeGrid(nodes, self.matrix[rows], self.associated)
            before = score(np.empty(0, int), orders[0])
            after = np.full((len(sets), self.n_repeats), before)
            for place, variables in enumerate(sets):
                if is_read[variables].any():
                    donors = grid.donors(variables, orders) if grid else orders
                    after[place] = [score(variables, each) for each in donors]
            return before - after

        if not self.is_held_out:
            return self._mean_over_trees(falls, threads=1)  # A user's score may not bear threads.
        found = falls(None, np.arange(len(self.truth)), shuffling.random_stream(self.forest, 0))
        if found is None:
            raise WealdError("The score is undefined for these rows. Give rows of every class.")
        return found

    def judge(self, threads: int) -> Judge:
        """Accuracy or R², less a constant."""

        def on_rows(forest: Forest, rows: np.ndarray) -> Score:
            matrix, truth = self.matrix[rows], self.truth[rows]

            def score(variables: np.ndarray, donors: np.ndarray) -> float:
                shuffled = shuffling.with_shuffled(matrix, variables, donors)
                losses = self.forest.task.errors(forest.probabilities(shuffled, threads), truth)
                return -losses.mean() / self.unit

            return score

        return on_rows

    def _mean_over_trees(self, work: Callable[..., np.ndarray | None], threads: int) -> np.ndarray:
        """Of `work(tree, its out-of-bag rows, its random stream)`, where that is not None."""
        left_out = shuffling.rows_left_out(self.forest, len(self.truth))
        trees = range(self.forest.n_trees)
        if not any(left_out(tree).any() for tree in trees):
            raise WealdError(
                "No tree left any row out of its bag. Use kind='held_out' on new rows."
            )

        def of_tree(tree: int) -> np.ndarray | None:
            rows = np.flatnonzero(left_out(tree))
            random = shuffling.random_stream(self.forest, 1 + tree)
            return work(tree, rows, random) if len(rows) else None

        by_tree = [falls for falls in parallel_map(of_tree, trees, threads) if falls is not None]
        if not by_tree:
            raise WealdError(
                "The score is undefined for every tree's out-of-bag rows. "
                "Use another, or kind='held_out' on new rows."
            )
        return np.mean(by_tree, axis=0)

    def _permutations(self, n_rows: int, random: np.random.Generator) -> np.ndarray:
        return np.stack([random.permutation(n_rows) for _ in range(self.n_repeats)])
