"""What the trees say of the training rows that they did not see."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from weald.engine.prediction.out_of_bag import (
    ADDED_LOSS,
    NEW_ROWS,
    TREE_LOSS,
    TREE_ROWS,
    out_of_bag_votes,
)
from weald.engine.threads import parallel_map
from weald.forest.forest import Forest

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class OutOfBag:
    values: np.ndarray  # By row: mean probabilities or outputs; NaN where no tree left it out.
    counts: np.ndarray
    variances: np.ndarray  # Among the trees, for numbers.
    in_bag: np.ndarray  # For each tree, a bit for each row.
    history: np.ndarray
    classes: tuple[np.ndarray, ...]

    def left_out(self, tree: int) -> np.ndarray:
        return np.unpackbits(self.in_bag[tree], count=len(self.counts), bitorder="little") == 0

    def curve(self) -> "pd.DataFrame":
        """The error of the combined vote and of single trees, at each size of the forest."""
        import pandas as pd

        so_far, by_tree = self.history.cumsum(axis=0), self.history.sum(axis=1)
        together = so_far.sum(axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            tree_errors = pd.Series(by_tree[:, TREE_LOSS] / by_tree[:, TREE_ROWS])
            columns = {
                "trees": np.arange(1, len(so_far) + 1),
                "error": np.maximum(0, together[:, ADDED_LOSS] / together[:, NEW_ROWS]),
                "tree_error": tree_errors.expanding().mean(),
            }
            for place, label in enumerate(self.classes[0] if len(self.classes) == 1 else ()):
                columns[f"error_{label}"] = (
                    so_far[:, place, ADDED_LOSS] / so_far[:, place, NEW_ROWS]
                )
        return pd.DataFrame(columns)

    def table(self) -> "pd.DataFrame":
        """A row for each training row. With several outputs, columns end in the output's number."""
        import pandas as pd

        sizes = [len(kinds) for kinds in self.classes] or [1] * self.values.shape[1]
        predictions, details = {}, {}
        for output, values in enumerate(np.split(self.values, np.cumsum(sizes)[:-1], axis=1)):
            suffix = f"_{output}" if len(sizes) > 1 else ""
            if not self.classes:
                predictions[f"prediction{suffix}"], details["variance"] = (
                    values[:, 0],
                    self.variances,
                )
                continue
            labels = pd.Series(self.classes[output][values.argmax(axis=1)])
            if not self.counts.all():
                labels = labels.convert_dtypes().where(self.counts > 0)
            predictions[f"prediction{suffix}"] = labels
            details[f"confidence{suffix}"] = values.max(axis=1)
            details |= {
                f"p_{label}{suffix}": shares
                for label, shares in zip(self.classes[output], values.T, strict=True)
            }
        return pd.DataFrame(predictions | {"model_count": self.counts} | details)


def assess_out_of_bag(forest: Forest, matrix: Any, truth: np.ndarray, threads: int) -> OutOfBag:
    counts_of = forest.bag_counter()

    def bits(tree: int) -> np.ndarray:
        return np.packbits(counts_of(tree) > 0, bitorder="little")

    in_bag = np.stack(parallel_map(bits, range(forest.n_trees), threads))
    votes = out_of_bag_votes(forest.ensemble, matrix, truth, in_bag, threads)
    variances = np.empty(0)
    if not forest.output_classes:
        with np.errstate(over="ignore", invalid="ignore"):
            variances = np.maximum(0, votes.squares - ((votes.means - truth) ** 2).mean(axis=1))
    return OutOfBag(
        votes.means, votes.counts, variances, in_bag, votes.history, forest.output_classes
    )
