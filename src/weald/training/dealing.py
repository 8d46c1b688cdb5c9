"""Random hold-outs and folds that keep groups whole and every class in training.

`folds` holds a fold number for each row. `units` numbers the groups from 0, or the rows where there
are no groups; `strata` is each row's class index, or None where the task has no strata.
"""

import numpy as np

from weald.tasks.classes import confined

NEVER_TESTED = -1


def draw_holdout(
    units: np.ndarray, strata: np.ndarray | None, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Put `share` of each class's units in fold 0."""
    unit_strata = _unit_strata(units, strata)
    sizes = np.bincount(unit_strata)
    quotas = _quotas(sizes, share)
    order = _shuffled_within(unit_strata, rng)
    places = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    held = np.zeros(len(order), dtype=bool)
    held[order] = places < np.repeat(quotas, sizes)
    if strata is not None:
        # A class that leads no group can still be drawn out whole.
        for lost in np.flatnonzero(np.bincount(strata, weights=~held[units]) == 0):
            held[units[strata == lost][:1]] = False
    return np.where(held[units], 0, NEVER_TESTED)


def deal_folds(
    units: np.ndarray, strata: np.ndarray | None, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Deal each class's units round `count` folds."""
    order = _shuffled_within(_unit_strata(units, strata), rng)
    folds = np.empty(len(order), dtype=np.intp)
    folds[order] = np.arange(len(order)) % count
    return sparing_lone_units(folds[units], units, strata)


def sparing_lone_units(
    folds: np.ndarray, units: np.ndarray, strata: np.ndarray | None
) -> np.ndarray:
    """Keep in training each unit that holds the whole of a class, and mostly that class."""
    if strata is None:
        return folds
    lone = confined(units, strata)[_unit_strata(units, strata)]
    return np.where(lone[units], NEVER_TESTED, folds)


def _unit_strata(units: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """The commonest class of each unit."""
    result = np.zeros(units.max() + 1, dtype=np.intp)
    if strata is None:
        return result
    result[units] = strata
    if (result[units] != strata).any():
        classes = strata.max() + 1
        pairs, counts = np.unique(units.astype(np.int64) * classes + strata, return_counts=True)
        pairs = pairs[np.lexsort((counts, pairs // classes))]
        result = pairs[np.diff(pairs // classes, append=-1) != 0] % classes
    return result


def _quotas(sizes: np.ndarray, share: float) -> np.ndarray:
    """Whole numbers near `sizes * share`, by largest remainder. Each class keeps a unit."""
    quotas = np.floor(sizes * share).astype(np.intp)
    spare = max(1, round(sizes.sum() * share)) - quotas.sum()
    by_remainder = np.argsort(quotas - sizes * share, kind="stable")
    quotas[by_remainder[(quotas + 1 < sizes)[by_remainder]][:spare]] += 1
    return quotas


def _shuffled_within(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]
