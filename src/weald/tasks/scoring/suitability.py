"""The scores of a suitability. They only rank, as presences cannot tell how common anything is."""

import numpy as np

from weald.json_data import plain
from weald.model.records import Figure, Score
from weald.tasks.scoring.probabilities import Ranking

_WINDOWS, _WIDTH = 101, 0.1


def score(is_presence: np.ndarray, suitability: np.ndarray) -> Score:
    """`tss` is that of the best threshold, with the background in the place of absences."""
    found: Score = {"rows": len(suitability), "presences": int(is_presence.sum())}
    found |= {"auc": None, "tss": None, "boyce": None}
    if 0 < found["presences"] < found["rows"]:
        ranking = Ranking.of(is_presence, suitability)
        missed, rejected = (np.cumsum(n) / n.sum() for n in (ranking.members, ranking.others))
        found["auc"], found["tss"] = ranking.auc, (rejected - missed).max()
        found["boyce"] = boyce(suitability[is_presence], suitability[~is_presence])
    return plain(found)


def boyce(presences: np.ndarray, background: np.ndarray) -> Figure:
    """The continuous Boyce index (Hirzel et al. 2006), from the suitabilities of the two.

    A window slides over the suitabilities. The index is Spearman's correlation between its place
    and its share of the presences over its share of the background.
    """
    import pandas as pd

    both = np.concatenate([presences, background])
    steps = np.linspace(0, 1 - _WIDTH, _WINDOWS)
    starts, ends = (both.min() + np.ptp(both) * edges for edges in (steps, steps + _WIDTH))
    ends[-1] = both.max()
    found, expected = (
        np.searchsorted(values, ends, "right") - np.searchsorted(values, starts)
        for values in map(np.sort, (presences, background))
    )
    ranks = pd.Series(found[expected > 0] / expected[expected > 0]).rank().to_numpy()
    if len(np.unique(ranks)) < 2:
        return None
    return float(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1])


def as_probabilities(suitability: np.ndarray) -> np.ndarray:
    """A column for the background and one for the presences, for figures that only rank."""
    return np.column_stack([1 - suitability, suitability])
