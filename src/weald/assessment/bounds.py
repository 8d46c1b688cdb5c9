"""95% bounds of a stratified sample's estimates, which hold even where few points found a class.

A margin rests on the sample's variance, which is 0 in a stratum where no point hit the class,
however much could hide there. So each stratum's share gets a binomial interval, and their reaches
below and above are added as variances are (Zou and Donner's MOVER).
"""

import numpy as np

from weald.assessment.estimators import StratifiedSample, Z

_MISS = 0.05


def accuracy_bounds(sample: StratifiedSample) -> np.ndarray:
    right = sample.right.sum(axis=1, keepdims=True)
    return _with_left_out(sample, _area(sample, right))[0]


def share_bounds(sample: StratifiedSample) -> np.ndarray:
    """A row of (low, high) for each class, as the functions below give too."""
    return _with_left_out(sample, _area(sample, sample.observed))


def users_bounds(sample: StratifiedSample, can_be_mapped: np.ndarray) -> np.ndarray:
    """`can_be_mapped` tells, by stratum and class, whether the map may give that class there."""
    return _ratio(sample, sample.mapped, can_be_mapped, can_be_mapped, 0)


def producers_bounds(sample: StratifiedSample, can_be_mapped: np.ndarray) -> np.ndarray:
    can_be_missed = can_be_mapped.sum(axis=1, keepdims=True) > can_be_mapped
    return _ratio(sample, sample.observed, can_be_mapped, can_be_missed, sample.left_out)


def _with_left_out(sample: StratifiedSample, area: np.ndarray) -> np.ndarray:
    value, below, above = area
    return np.column_stack([value - below, value + above + sample.left_out]).clip(0, 1)


def _area(
    sample: StratifiedSample, hits: np.ndarray, possible: np.ndarray | bool = True
) -> np.ndarray:
    """The share of the map that each column of `hits` counts, and its reach below and above."""
    points, worth = np.maximum(sample.points, 1)[:, None], np.reshape(sample.worth, (-1, 1))
    weights = (sample.weights * sample.is_usable * ~sample.is_whole)[:, None] * possible
    # A stratum's reach stops at 0, which many strata of one hit each would add up too short. So
    # the sum is never under the margin, less the weight of a typical point.
    variances = weights**2 * (hits * (points - hits)).clip(0) / (points**3 * worth)
    variance = variances.sum(axis=0)
    point = (variances * weights / (points * worth)).sum(axis=0) / variance.clip(1e-300)
    least, reaches = (Z * np.sqrt(variance) - point).clip(0), []
    for counts in (hits, (points - hits).clip(0)):
        squares = (weights * (counts / points - _lowest(counts * worth, points * worth))) ** 2
        # Strata whose points all agree are together as unlikely to hide much as the largest is.
        agree = counts == points
        squares = (squares * ~agree).sum(axis=0) + (squares * agree).max(axis=0)
        squares = np.maximum(squares, least**2)
        reaches.append(np.sqrt(squares + Z**2 * sample.variance_from_sizes(hits)))
    value = sample.point_weights @ hits
    return np.array([value, np.minimum(reaches[0], value), reaches[1]])


def _lowest(hits: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The lower end of Jeffreys' interval, widened near 0 and 1, where it misses too often."""
    from scipy.special import betaincinv

    hits, points = np.broadcast_arrays(hits, points)
    low, some = np.zeros(hits.shape), hits > 1
    low[some] = betaincinv(hits[some] + 0.5, (points - hits)[some] + 0.5, _MISS / 2)
    return np.where(hits == points, _MISS ** (1 / points), low)


def _ratio(
    sample: StratifiedSample,
    whole: np.ndarray,
    can_be_right: np.ndarray,
    can_be_wrong: np.ndarray,
    unseen: float,
) -> np.ndarray:
    """Bound the share of `whole` that is right. An `unseen` area may be right or wrong."""
    tables = sample.right, whole - sample.right
    right, wrong = map(_area, [sample] * 2, tables, (can_be_right, can_be_wrong))
    # Where one stratum holds both, a point more of one is a point less of the other.
    first, second, both = (sample.area(each).margin for each in (*tables, whole))
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = (both**2 - first**2 - second**2) / (2 * first * second)
        worst = -1.0 * (can_be_right & can_be_wrong).any(axis=0)
        correlation = np.where(first * second > 0, correlation, worst).clip(-1, 1)

        def least(part: np.ndarray, rest: np.ndarray) -> np.ndarray:
            """The least of part / (part + rest): a root of Fieller's quadratic."""
            (top, below, _), bottom, above = part, rest[0] + unseen, rest[2]
            a, c = bottom**2 - above**2, top**2 - below**2
            b = top * bottom - correlation * below * above
            return np.nan_to_num(c / (c + b + np.sqrt((b**2 - a * c).clip(0))))

        return np.column_stack([least(right, wrong), 1 - least(wrong, right)]).clip(0, 1)
