"""The mean and the standard deviation of the cells around each cell."""

import numpy as np

from weald.engine.jit import kernel


def focal_statistic(name: str, padded: np.ndarray, side: int) -> np.ndarray:
    """The mean or deviation around each cell. `padded` has a rim of `side // 2`, NaN for gaps."""
    result = np.empty((padded.shape[0] - side + 1, padded.shape[1] - side + 1))
    _summarise(padded, side, name == "focal_std", result)
    return result


@kernel
def _summarise(cells: np.ndarray, side: int, wants_std: bool, result: np.ndarray) -> None:
    """Sum along each row, and then those sums down each column.

    No sum runs on from one window to the next, so a cell's bits do not depend on its tile. Values
    are counted from the least in their window, which keeps large ones from cancelling.
    """
    width = result.shape[1]
    # The latest `side` rows, in a ring.
    leasts, counts = np.empty((side, width)), np.empty((side, width))
    sums, squares = np.empty((side, width)), np.empty((side, width))
    least, count = np.empty(width), np.empty(width)
    total, square = np.empty(width), np.empty(width)
    for row in range(cells.shape[0]):
        ring = row % side
        for j in range(width):
            leasts[ring, j], counts[ring, j], sums[ring, j], squares[ring, j] = np.inf, 0, 0, 0
        for shift in range(side):
            line = cells[row, shift:]
            for j in range(width):
                leasts[ring, j] = line[j] if line[j] < leasts[ring, j] else leasts[ring, j]
        for shift in range(side):
            line = cells[row, shift:]
            for j in range(width):
                is_known = not np.isnan(line[j])
                above = line[j] - leasts[ring, j] if is_known else 0.0
                counts[ring, j] += is_known
                sums[ring, j] += above
                squares[ring, j] += above * above
        if row < side - 1:
            continue
        for j in range(width):
            least[j], count[j], total[j], square[j] = np.inf, 0, 0, 0
        for ring in range(side):
            for j in range(width):
                least[j] = min(least[j], leasts[ring, j])
        for earlier in range(row - side + 1, row + 1):
            ring = earlier % side
            for j in range(width):
                above = leasts[ring, j] - least[j] if counts[ring, j] else 0.0
                count[j] += counts[ring, j]
                total[j] += sums[ring, j] + counts[ring, j] * above
                square[j] += squares[ring, j] + above * (
                    2 * sums[ring, j] + counts[ring, j] * above
                )
        for j in range(width):
            if wants_std:
                scaled = np.sqrt(max(count[j] * square[j] - total[j] * total[j], 0.0))
            else:
                scaled = least[j] * count[j] + total[j]
            result[row - side + 1, j] = scaled / count[j] if np.isfinite(scaled) else np.nan
