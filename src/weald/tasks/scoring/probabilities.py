"""The scores of class probabilities. Classes are indices, with a column of probabilities each."""

from typing import NamedTuple

import numpy as np

from weald.tasks.scoring.bounds import Blocks
from weald.tasks.scoring.records import Figures
from weald.tasks.scoring.weights import Weights, of_rows

# As in scikit-learn, this is the least probability that log loss takes at its word.
_LEAST_PROBABILITY = np.finfo(np.float64).eps
# Batches are ranked by their probability to five decimals, which bounds the memory.
_LEVELS = 100_000


class Ranking(NamedTuple):
    """One class's rows and all other rows, counted at each level of its probability."""

    levels: np.ndarray  # Of each row, from the lowest probability.
    members: np.ndarray
    others: np.ndarray

    @classmethod
    def of(
        cls, is_member: np.ndarray, probability: np.ndarray, weights: Weights = None
    ) -> "Ranking":
        # Odd levels are the members' own probabilities, and even ones the gaps between them.
        # That sorts only the members, which spares most of the work where classes are many.
        steps = np.unique(probability[is_member])
        below = np.searchsorted(steps, probability)
        levels = 2 * below + (steps.take(below, mode="clip") == probability)
        members = np.bincount(levels[is_member], of_rows(weights, is_member), 2 * len(steps) + 1)
        return cls(levels, members, np.bincount(levels, weights, len(members)) - members)

    @property
    def others_below(self) -> np.ndarray:
        """The share of other rows that a member outranks, by its level. Ties count half."""
        return (np.cumsum(self.others) - self.others / 2) / self.others.sum()

    @property
    def members_above(self) -> np.ndarray:
        return 1 - (np.cumsum(self.members) - self.members / 2) / self.members.sum()

    @property
    def auc(self) -> float:
        return float(np.average(self.others_below, weights=self.members))

    @property
    def average_precision(self) -> float:
        members, everyone = self.members[::-1], (self.members + self.others)[::-1]
        precision = np.cumsum(members) / np.maximum(np.cumsum(everyone), np.finfo(float).tiny)
        return float(np.average(precision, weights=members))


def _ranked_classes(observed: np.ndarray, count: int) -> list[int]:
    """The classes whose AUC against the rest is averaged: of two, either one tells all."""
    present = np.unique(observed).tolist()
    if len(present) < 2:
        return []
    return present[1:] if count == 2 else present


def losses(observed: np.ndarray, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    """Each row's Brier score and log loss. Two classes have one error, which counts once."""
    of_truth = probabilities[np.arange(len(observed)), observed]
    squares = np.einsum("ij,ij->i", probabilities, probabilities) - of_truth**2
    squares += (1 - of_truth) ** 2
    return {
        "brier": squares / 2 if probabilities.shape[1] == 2 else squares,
        "log_loss": -np.log(of_truth.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)),
    }


def score(
    observed: np.ndarray, probabilities: np.ndarray, positive: int | None, weights: Weights = None
) -> Figures:
    def ranking(index: int) -> Ranking:
        return Ranking.of(observed == index, probabilities[:, index], weights)

    areas = [ranking(index).auc for index in _ranked_classes(observed, probabilities.shape[1])]
    by_row = losses(observed, probabilities)
    figures: Figures = {
        "auc": sum(areas) / len(areas) if areas else None,
        "brier": np.average(by_row["brier"], weights=weights),
        "log_loss": np.average(by_row["log_loss"], weights=weights),
    }
    if positive is not None:
        figures["average_precision"] = ranking(positive).average_precision if areas else None
    return figures


def auc_left_out(
    observed: np.ndarray, probabilities: np.ndarray, blocks: Blocks
) -> dict[str, np.ndarray]:
    """The AUC without each block. It is the mean rank of members, and also of others (DeLong)."""
    areas = []
    for index in _ranked_classes(observed, probabilities.shape[1]):
        member = observed == index
        ranks = Ranking.of(member, probabilities[:, index], blocks.weights)
        members, others = blocks.total(member), blocks.total(~member)
        area = blocks.total(ranks.others_below[ranks.levels] * member) / members
        area += blocks.total(ranks.members_above[ranks.levels] * ~member) / others
        areas.append(np.where(np.isfinite(area), area - ranks.auc, ranks.auc))
    return {"auc": np.mean(areas, axis=0)} if areas else {}


def counted_levels(is_member: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """The other rows and the members, each counted at fixed levels so that batches add up."""
    places = 2 * np.rint(probability * _LEVELS).astype(np.intp) + is_member
    return np.bincount(places, minlength=2 * _LEVELS + 2).reshape(-1, 2).T


def score_of_levels(levels: np.ndarray | None) -> Figures:
    if levels is None or not levels.any(axis=1).all():
        return {}
    ranking = Ranking(np.empty(0), *levels[::-1])
    return {"auc": ranking.auc, "average_precision": ranking.average_precision}
