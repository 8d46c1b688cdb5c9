"""How trees grow: the criteria, and the options as the engine takes them."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Criterion:
    scale_power: int  # Impurity grows with this power of the target's scale.
    is_logarithmic: bool = False
    needs_positive_sums: bool = False
    ranks_by_ratio: bool = False
    uses_medians: bool = False
    unit: float = 1.0  # From the kernels' impurity to the published one.


CRITERIA = {
    "gini": Criterion(0),
    "entropy": Criterion(0, is_logarithmic=True, unit=1 / math.log(2)),
    "gain_ratio": Criterion(0, is_logarithmic=True, ranks_by_ratio=True, unit=1 / math.log(2)),
    "squared_error": Criterion(2),
    "absolute_error": Criterion(1, uses_medians=True),
    "poisson": Criterion(1, is_logarithmic=True, needs_positive_sums=True),
}


@dataclass(frozen=True)
class Growth:
    """How trees grow. Impurities are in scikit-learn's units."""

    criterion: str
    seed: int
    draws_thresholds: bool
    max_features: int
    columns_per_tree: bool
    root_column: int | None
    max_depth: int | None
    min_split: int
    min_leaf: int
    min_weight_share: float
    min_decrease: float
    max_leaves: int | None
    alpha: float
    directions: np.ndarray
