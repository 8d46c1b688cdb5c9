"""Raster values at scattered positions, reading only the blocks under them."""

from collections.abc import Iterator

import numpy as np

from weald.data.rasters.raster import Raster, Window
from weald.engine.jit import lean_kernel
from weald.engine.threads import parallel_map
from weald.spatial.geometry.ragged import grouped, pair_keys

_VALUES_PER_READ = 2**23
_MOST_CELLS_PER_READ = 2**20


def sample(
    raster: Raster, rows: np.ndarray, columns: np.ndarray, nearest: np.ndarray, threads: int = 1
) -> np.ndarray:
    """(bands, positions) values: bilinear, or for bands flagged `nearest` those of the cell."""
    values = np.full((len(nearest), len(rows)), np.nan, raster.precision)
    inside = (rows >= 0) & (rows < raster.height) & (columns >= 0) & (columns < raster.width)
    reach = 0.0 if nearest.all() else 0.5

    def fill(members: np.ndarray) -> None:
        top, bottom = _span(rows[members], reach, raster.height)
        left, right = _span(columns[members], reach, raster.width)
        cells = raster.read_floats(Window(top, left, bottom - top, right - left))
        _interpolate(cells, top, left, rows, columns, members, nearest, values)

    parallel_map(fill, list(_reads(raster, rows, columns, np.flatnonzero(inside), reach)), threads)
    return values


def _span(positions: np.ndarray, reach: float, size: int) -> tuple[int, int]:
    """The first cell that has any weight at these positions, and the one after the last."""
    last = np.ceil(positions.max() - reach) if reach else positions.max()
    return max(0, int(positions.min() - reach)), min(size, int(last) + 1)


def chunk_shape(raster: Raster) -> tuple[int, int]:
    """The rows and columns of a read that is worth a call and fits in memory, in whole blocks."""
    cells = min(_MOST_CELLS_PER_READ, max(1, _VALUES_PER_READ // len(raster.codings)))
    height, width = raster.block
    width = min(cells, width * max(1, int(cells**0.5) // width))
    rows = max(1, cells // width)
    return (rows // height * height if rows >= height else rows), width


def _reads(
    raster: Raster, rows: np.ndarray, columns: np.ndarray, members: np.ndarray, reach: float
) -> Iterator[np.ndarray]:
    """Group positions by chunk where they are dense, and by block where they are sparse."""
    if not len(members):
        return
    # Going by the first cell with weight, a group reaches past two sides of its chunk, not four.
    first_rows, first_columns = ((axis[members] - reach).astype(int) for axis in (rows, columns))
    height, width = chunk_shape(raster)
    area = (np.ptp(first_rows) + 1) * (np.ptp(first_columns) + 1)
    if area <= min(height * width * 2, 16 * len(members)):
        yield members
        return
    for chunk in grouped(first_rows // height, first_columns // width):
        blocks = first_rows[chunk] // raster.block[0], first_columns[chunk] // raster.block[1]
        count = (np.ptp(blocks[0]) + 1) * (np.ptp(blocks[1]) + 1)
        if np.count_nonzero(np.bincount(pair_keys(*blocks))) == count:
            yield members[chunk]
        else:
            yield from (members[chunk[block]] for block in grouped(*blocks))


@lean_kernel
def _interpolate(
    cells: np.ndarray,
    top: int,
    left: int,
    rows: np.ndarray,
    columns: np.ndarray,
    members: np.ndarray,
    nearest: np.ndarray,
    values: np.ndarray,
) -> None:
    """A value is missing if the cell under it is. Missing neighbours just lose their weight."""
    bands, height, width = cells.shape
    for member in members:
        whole_row, whole_column = int(rows[member]), int(columns[member])
        down, across = rows[member] - whole_row - 0.5, columns[member] - whole_column - 0.5
        row, column = whole_row - top, whole_column - left
        next_row = row + (1 if down > 0 else -1)
        next_column = column + (1 if across > 0 else -1)
        down, across = abs(down), abs(across)
        has_row = down > 0 and 0 <= next_row < height
        has_column = across > 0 and 0 <= next_column < width
        for band in range(bands):
            own = np.float64(cells[band, row, column])
            if nearest[band]:
                values[band, member] = own
                continue
            # Summing differences keeps a flat raster's value exact.
            weights, change = (1 - down) * (1 - across), 0.0
            for corner in range(1, 4):
                if (corner & 1 and not has_column) or (corner & 2 and not has_row):
                    continue
                value = cells[
                    band, next_row if corner & 2 else row, next_column if corner & 1 else column
                ]
                if not np.isnan(value):
                    weight = down if corner & 2 else 1 - down
                    weight *= across if corner & 1 else 1 - across
                    weights += weight
                    change += weight * (value - own)
            values[band, member] = own + change / weights
