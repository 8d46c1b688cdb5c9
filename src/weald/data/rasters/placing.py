"""Where one raster's cells lie among another's, in the same CRS."""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from weald.data.rasters.raster import Raster, Window
from weald.errors import WealdError

_SNAP = 1e-6
_SLIGHT = 0.01  # The share of a cell by which a rounded origin or cell size may shift its edges.


class _Axis(NamedTuple):
    """A part's place along one axis: its position is `start + step *` that of the whole."""

    start: float
    step: float
    size: int

    @property
    def span(self) -> tuple[int, int]:
        """The first cell of the whole whose centre lies on the part, and the one after the last."""
        ends = sorted((edge - self.start) / self.step for edge in (0, self.size))
        return math.ceil(ends[0] - 0.5 - _SNAP), math.ceil(ends[1] - 0.5 - _SNAP)

    def cells(self, first: int, count: int) -> np.ndarray:
        positions = self.start + self.step * (np.arange(first, first + count) + 0.5)
        return np.floor(positions + _SNAP).astype(int).clip(0, self.size - 1)


class Placement(NamedTuple):
    """The place of a part on the cells of the whole."""

    down: _Axis
    across: _Axis

    @classmethod
    def of(cls, part: Raster, whole: Raster) -> "Placement":
        ours, theirs = (np.reshape(each.transform, (2, 3)) for each in (part, whole))
        (a, b, c), (d, e, f) = np.linalg.solve(ours[:, :2], theirs - ours * [0, 0, 1]).tolist()
        if max(abs(b) * part.height, abs(d) * part.width) > _SLIGHT:
            raise WealdError(
                f"{part.label} is rotated against {whole.label}. Warp them to one grid, or give "
                "each as a --raster of its own."
            )
        return cls(_Axis(f, e, part.height), _Axis(c, a, part.width))

    @property
    def spans(self) -> tuple[int, ...]:
        """The top, bottom, left and right of the part, in cells of the whole."""
        return *self.down.span, *self.across.span

    def source(self, window: Window) -> tuple[Window, Callable[[np.ndarray], np.ndarray]]:
        """The part's window under one of the whole, and what puts it on the whole's cells."""
        rows = self.down.cells(window.row, window.height)
        columns = self.across.cells(window.column, window.width)
        top, left = int(rows.min()), int(columns.min())
        own = Window(top, left, int(rows.max()) + 1 - top, int(columns.max()) + 1 - left)
        is_aligned = own[2:] == window[2:] and all(abs(axis.step - 1) < _SNAP for axis in self)
        return own, itemgetter(... if is_aligned else np.ix_(rows - top, columns - left))


def finest(rasters: Sequence[Raster]) -> Raster:
    """The first of the rasters that have the smallest cells."""
    a, b, _, d, e, _ = np.array([raster.transform for raster in rasters]).T
    areas = np.abs(a * e - b * d)
    return rasters[int(np.argmax(areas <= areas.min() * (1 + _SNAP)))]


def boxes(rasters: Sequence[Raster]) -> np.ndarray:
    """The left, top, right and bottom of each raster, as (4, rasters) cells of the first."""
    a, b, c, d, e, f = np.array([raster.transform for raster in rasters]).T
    height, width = _shapes(rasters).T
    rows, columns = np.outer([0, 0, 1, 1], height), np.outer([0, 1, 0, 1], width)
    x, y = a * columns + b * rows + (c - c[0]), d * columns + e * rows + (f - f[0])
    corners = np.tensordot(np.linalg.inv([[a[0], b[0]], [d[0], e[0]]]), [x, y], 1)
    return np.vstack([corners.min(axis=1), corners.max(axis=1)])


def by_cells(rasters: Sequence[Raster]) -> list[list[Raster]]:
    """Group the rasters whose cells continue one another's."""
    edges, counts = boxes(rasters).reshape(2, 2, -1), _shapes(rasters).T[::-1]
    groups, free = [], np.ones(len(rasters), bool)
    while free.any():
        first = [int(free.argmax())]
        size = (edges[1] - edges[0])[:, first] / counts[:, first]
        starts, ends = (edges - edges[0][:, first]) / size
        shifts = np.abs([starts - np.rint(starts), ends - np.rint(starts) - counts])
        same = free & (shifts.max(axis=(0, 1)) <= _SLIGHT)
        groups.append([rasters[index] for index in np.flatnonzero(same).tolist()])
        free &= ~same
    return groups


def _shapes(rasters: Sequence[Raster]) -> np.ndarray:
    return np.array([(raster.height, raster.width) for raster in rasters])
