"""The user's row weights, as scores use them. None stands for rows that all count once."""

import numpy as np

Weights = np.ndarray | None


def of_rows(weights: Weights, rows: np.ndarray | slice) -> Weights:
    return None if weights is None else weights[rows]


def effective_size(weights: np.ndarray) -> float:
    """How many equal rows would give a mean as precise as these weights do (Kish 1965)."""
    shares = weights / weights.sum()
    return float(1 / np.sum(shares**2))


def quantiles(values: np.ndarray, shares: list[float], weights: Weights) -> np.ndarray:
    if weights is None:
        return np.quantile(values, shares)
    order = np.argsort(values)
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(shares, middles / weights.sum(), values[order])
