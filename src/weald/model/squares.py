"""Where a test erred, by coarse grid square, so that a report that is passed on shows no place."""

from dataclasses import dataclass

import numpy as np

from weald.tasks.scoring.curves import FEWEST_ROWS

_ACROSS = (24, 16, 12, 8, 6, 4, 3, 2)
_SHOWN_SHARE = 0.9
_TRIMMED = 0.01


@dataclass(frozen=True, eq=False)
class Squares:
    """The squares that hold enough rows. The report draws them, and no model file stores them."""

    size: float
    corners: np.ndarray
    """The least x and y of each."""
    rows: np.ndarray
    errors: np.ndarray | None
    """The mean of the rows' residuals, where the task has any."""
    parts: dict[str, np.ndarray]
    """The fold or region that holds most of each square's rows, by test."""
    geographic: bool


def by_square(
    locations: np.ndarray, errors: np.ndarray | None, parts: dict[str, np.ndarray], geographic: bool
) -> Squares | None:
    """The finest squares that show nearly all rows. None where no square has enough."""
    placed = np.isfinite(locations).all(axis=1)
    if np.count_nonzero(placed) < FEWEST_ROWS:
        return None
    locations = locations[placed]
    extent = np.ptp(np.quantile(locations, [_TRIMMED, 1 - _TRIMMED], axis=0), axis=0).max()
    if not extent > 0:
        return None
    for across in _ACROSS:
        size = round_step(extent / across)
        x, y = np.floor(locations / size).T
        cells, which, rows = np.unique(x + 1j * y, return_inverse=True, return_counts=True)
        shown = rows >= FEWEST_ROWS
        if rows[shown].sum() >= _SHOWN_SHARE * len(locations):
            break
    if not shown.any():
        return None
    corners = size * np.column_stack([cells.real, cells.imag])[shown]
    means = None if errors is None else (np.bincount(which, errors[placed]) / rows)[shown]
    commonest = {test: _commonest(which, each[placed])[shown] for test, each in parts.items()}
    return Squares(size, corners, rows[shown], means, commonest, geographic)


def round_step(least: float) -> float:
    """The first round number from `least` on."""
    power = 10 ** np.floor(np.log10(least))
    return float(next(power * step for step in (1, 2, 2.5, 5, 10, 20) if power * step >= least))


def _commonest(squares: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each square's commonest fold, where -1 stands for rows that are never tested."""
    width = folds.max() + 2
    counts = np.bincount(squares * width + folds + 1, minlength=(squares.max() + 1) * width)
    return counts.reshape(-1, width).argmax(axis=1) - 1
