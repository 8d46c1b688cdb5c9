"""A window of one band's cells, and how its stored numbers stand for values."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from weald.data.markers import Markers

# GDAL takes a float for the nodata value if they differ by less than this share of their sum.
_NODATA_TOLERANCE = 2 * float(np.finfo(np.float32).eps)


class Window(NamedTuple):
    """A rectangle of cells."""

    row: int
    column: int
    height: int
    width: int

    def slices(self, corner: tuple[int, int] = (0, 0)) -> tuple[slice, slice]:
        """The slices for its cells in an array whose first cell is at `corner`."""
        top, left = self.row - corner[0], self.column - corner[1]
        return slice(top, top + self.height), slice(left, left + self.width)

    def within(self, top: int, bottom: int, left: int, right: int) -> "Window | None":
        """The part of it that lies between these edges, or None if none does."""
        top, bottom = max(top, self.row), min(bottom, self.row + self.height)
        left, right = max(left, self.column), min(right, self.column + self.width)
        is_empty = top >= bottom or left >= right
        return None if is_empty else Window(top, left, bottom - top, right - left)


class Band(NamedTuple):
    """One band's cells. Where `missing` is set, `values` holds anything; None means nowhere."""

    values: np.ndarray
    missing: np.ndarray | None

    def without(self, cells: np.ndarray) -> "Band":
        return Band(self.values, cells if self.missing is None else self.missing | cells)

    @classmethod
    def blank(cls, window: Window, dtype: np.dtype | type) -> "Band":
        return cls(np.zeros(window[2:], dtype), np.ones(window[2:], bool))

    def padded(self, own: Window, window: Window) -> "Band":
        """Put these cells, which are those of `own`, in a window that is otherwise missing."""
        if own == window:
            return self
        values, missing = np.zeros(window[2:], self.values.dtype), np.ones(window[2:], bool)
        cells = own.slices(window[:2])
        values[cells], missing[cells] = self.values, False if self.missing is None else self.missing
        return Band(values, missing)

    def picked(self, pick: Callable[[np.ndarray], np.ndarray]) -> "Band":
        return Band(pick(self.values), None if self.missing is None else pick(self.missing))

    def filled(self) -> np.ndarray:
        """The values, with NaN for those that are missing."""
        values, missing = self
        return values if missing is None else np.where(missing, np.float32("nan"), values)


class BandCoding(NamedTuple):
    """How a band's stored numbers become values. `nodata` and `valid` are stored numbers too."""

    dtype: np.dtype
    nodata: tuple[float, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    valid: tuple[float, float] | None = None
    is_exact: bool = False  # Whether a float must match a marker to its last bit.
    recoding: tuple[tuple[int, int], ...] = ()  # Codes in ascending order, each with its new code.
    conversion: tuple[float, float] = (1.0, 0.0)  # A factor and a shift to another product's scale.
    markers: Markers | None = None  # Finds the missing values that no tag names.

    @property
    def precision(self) -> np.dtype:
        """The narrowest float that keeps the band's values apart."""
        if self.recoding or abs(self.offset) > 1e6 * abs(self.scale):
            return np.dtype(np.float64)
        return np.result_type(np.float32, self.dtype)

    @property
    def scaling(self) -> tuple[float, float]:
        """The factor and the shift that take stored numbers to values, conversion included."""
        factor, shift = self.conversion
        return self.scale * factor, self.offset * factor + shift

    def converted(self, factor: float, shift: float) -> "BandCoding":
        """A copy whose values are also multiplied by `factor`, and then shifted."""
        own_factor, own_shift = self.conversion
        return self._replace(conversion=(own_factor * factor, own_shift * factor + shift))

    def decode(self, band: Band) -> Band:
        for unusable in self._unusable(band.values):
            band = band.without(unusable)
        if (marked := self.marked(band)) is not None:
            band = band.without(marked)
        values, missing = band
        if (self.scale, self.offset) != (1, 0):
            with np.errstate(over="ignore", invalid="ignore"):
                values = (values * np.float64(self.scale) + self.offset).astype(self.precision)
        if self.conversion != (1, 0):
            factor, shift = self.conversion
            values = np.multiply(values, factor, dtype=self.precision)
            values += shift
            if self.dtype.kind == "u":  # 0 marks fill in every such product.
                values[band.values == 0] = 0
        if self.recoding:
            old, new = np.array(self.recoding).T
            places = np.searchsorted(old[:-1], values)
            values = np.where(old[places] == values, new[places], values)
        return Band(values, missing if missing is not None and missing.any() else None)

    def marked(self, band: Band) -> np.ndarray | None:
        """The cells that hold an untagged marker, or None if none does."""
        if self.markers is None:
            return None
        return self.markers.find(band.values, True, *self.scaling, band.missing)

    def _unusable(self, values: np.ndarray) -> Iterator[np.ndarray]:
        if self.valid is not None:
            yield (values < self.valid[0]) | (values > self.valid[1])
        if values.dtype.kind != "f":
            yield from (values == int(marker) for marker in self.nodata if marker % 1 == 0)
            return
        yield ~np.isfinite(values)
        yield from (self._is_marker(values, each) for each in self.nodata if np.isfinite(each))

    def _is_marker(self, values: np.ndarray, marker: float) -> np.ndarray:
        if abs(marker) > 1e38:  # Programs round "the most negative float" in several ways.
            return np.abs(values) >= 1e38
        with np.errstate(over="ignore", invalid="ignore"):
            stored = values.dtype.type(marker)
            if self.is_exact or not stored:
                return values == stored
            slack = 2 * _NODATA_TOLERANCE * abs(marker)
            found = (values >= marker - 2 * slack) & (values <= marker + 2 * slack)
            if (near := values[found]).size and (near != stored).any():
                found[found] = np.abs(near - stored) < _NODATA_TOLERANCE * np.abs(near + stored)
            return found
