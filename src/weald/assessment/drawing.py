"""Draw random cells of each class while the map is counted, so that it is read only once.

Every cell gets a random key, from the seed and its place, divided by its area. A class's sample is
its cells with the lowest keys (sequential Poisson sampling). So a cell's chance follows its area,
the sample is the same however the file is read, and a larger one holds every smaller one.
"""

import threading
from collections.abc import Sequence

import numpy as np

from weald.engine.jit import kernel
from weald.engine.streams import random_bits, random_fraction
from weald.mapping.census import Chunk
from weald.variables.geometry.ragged import grouped

_BUFFER = 4096
_BLOCK = 64  # Cells whose draws are looked at together, to pass over most without a branch.


class Reservoir:
    """Keeps the `size` cells of each code that have the lowest keys so far."""

    def __init__(self, size: int, seed: int, width: int) -> None:
        self._size, self._seed, self._width = size, seed % 2**63, width
        self._lock = threading.Lock()
        # Each part has keys, codes and cell numbers. The first part is the trimmed one.
        self._parts = [(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64))]
        self._waiting = 0
        self._to_beat: dict[int, float] = {}  # For each code that has its cells, their highest key.

    def visit(self, chunk: Chunk) -> None:
        (top, left, height, width), slots, codes, weights, run = chunk
        held, own = np.array(list(codes.items())).T
        limits = np.zeros(256**slots.itemsize)  # No key is below 0, so nodata is never drawn.
        room, row, corner = width + _BUFFER, 0, (top, left)
        found = np.empty(room), np.empty(room, np.int64)
        while row < height:
            limits[held] = [self._to_beat.get(code, np.inf) for code in codes.values()]
            highest = limits[held].max()
            row, count = _draw(
                slots, weights, run, corner, row, self._seed, limits, highest, *found
            )
            rows, columns = np.divmod(found[1][:count], width)
            theirs = own[np.searchsorted(held, slots[rows, columns])]
            cells = (top + rows) * self._width + left + columns
            with self._lock:
                self._parts.append((found[0][:count].copy(), theirs, cells))
                self._waiting += count
                if self._waiting > len(self._parts[0][0]):
                    self._trim()

    def cells(self, codes: Sequence[int], count: int) -> np.ndarray:
        """The numbers, row by row, of the first `count` cells drawn from a class's codes."""
        if self._waiting:
            self._trim()
        keys, own, cells = self._parts[0]
        ends = np.searchsorted(own, codes), np.searchsorted(own, codes, "right")
        held = np.concatenate(list(map(np.arange, *ends)))
        return cells[held[np.argsort(keys[held])[:count]]]

    def _trim(self) -> None:
        """Merge the parts into one, in order of code, with only each code's lowest keys."""
        keys, codes, cells = map(np.concatenate, zip(*self._parts, strict=True))
        groups = grouped(codes, np.zeros_like(codes))
        for place, group in enumerate(groups):
            if len(group) >= self._size:
                groups[place] = group[np.argpartition(keys[group], self._size - 1)[: self._size]]
                self._to_beat[int(codes[group[0]])] = keys[groups[place][-1]]
        kept = np.concatenate(groups)
        self._parts, self._waiting = [(keys[kept], codes[kept], cells[kept])], 0


@kernel
def _draw(
    slots: np.ndarray,
    weights: np.ndarray,
    run: int,
    corner: tuple[int, int],
    first_row: int,
    seed: int,
    limits: np.ndarray,
    highest: float,
    keys: np.ndarray,
    places: np.ndarray,
) -> tuple[int, int]:
    """List the cells that may be under their slots' limits, while there is room.

    Returns the next row, and the number of cells.
    """
    (height, width), (top, left), count = slots.shape, corner, 0
    draws = np.empty(_BLOCK)
    for row in range(first_row, height):
        if count + width > len(keys):
            return row, count
        stream, heaviest = random_bits(random_bits(seed, 1), top + row), 0.0
        for index in range(weights.shape[1]):
            heaviest = max(heaviest, np.float64(weights[row, index]))
        for first in range(0, width, _BLOCK):
            is_low = False
            for step in range(len(draws)):
                draws[step] = random_fraction(stream, left + first + step)
                is_low |= draws[step] < highest * heaviest
            for step in range(min(_BLOCK, width - first) if is_low else 0):
                column = np.uint64(first + step)
                if draws[step] < limits[slots[row, column]] * heaviest:
                    keys[count] = draws[step] / weights[row, (left % run + first + step) // run]
                    places[count] = row * width + first + step
                    count += 1
    return height, count
