"""Join several rasters into one: a stack of bands, or a mosaic of tiles. No cell is interpolated.

A VRT would serve only plain tiles, since the first valid cell wins and GDAL does not know which
cells are missing by `--nodata-value`, by zeros in every band, or by a NetCDF file's attributes.
"""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from weald.data.rasters.raster import Band, BandCoding, BandFacts, Raster, Window
from weald.errors import WealdError

_SNAP = 1e-6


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


class _Placement(NamedTuple):
    """The place of a part on the cells of the whole."""

    down: _Axis
    across: _Axis

    @classmethod
    def of(cls, part: Raster, whole: Raster) -> "_Placement":
        ours, theirs = (np.reshape(each.transform, (2, 3)) for each in (part, whole))
        (a, b, c), (d, e, f) = np.linalg.solve(ours[:, :2], theirs - ours * [0, 0, 1]).tolist()
        if max(abs(b) * part.height, abs(d) * part.width) > 0.01:
            raise WealdError(
                f"{part.label} is rotated against {whole.label}. Warp them to one grid, or give "
                "each as a --raster of its own."
            )
        return cls(_Axis(f, e, part.height), _Axis(c, a, part.width))

    def source(self, window: Window) -> tuple[Window, Callable[[np.ndarray], np.ndarray]]:
        """The part's window under one of the whole, and what puts it on the whole's cells."""
        rows = self.down.cells(window.row, window.height)
        columns = self.across.cells(window.column, window.width)
        top, left = int(rows.min()), int(columns.min())
        own = Window(top, left, int(rows.max()) + 1 - top, int(columns.max()) + 1 - left)
        is_aligned = own[2:] == window[2:] and all(abs(axis.step - 1) < _SNAP for axis in self)
        return own, itemgetter(... if is_aligned else np.ix_(rows - top, columns - left))


class _Assembly(Raster):
    def __init__(self, parts: Sequence[Raster]) -> None:
        """Take the grid of the finest part, and place every part on it."""
        a, b, _, d, e, _ = np.array([part.transform for part in parts]).T
        areas = np.abs(a * e - b * d)
        finest = parts[int(np.argmax(areas <= areas.min() * (1 + _SNAP)))]
        self.label, self.crs, self.transform = finest.label, finest.crs, finest.transform
        self.height, self.width, self.block = finest.height, finest.width, finest.block
        self.files = tuple(dict.fromkeys(file for part in parts for file in part.files))
        self._parts = parts
        self._place()

    def release(self) -> None:
        for part in self._parts:
            part.release()

    def _place(self) -> None:
        self._placements = [_Placement.of(part, self) for part in self._parts]
        self._spans = np.array([(*each.down.span, *each.across.span) for each in self._placements])


class Stack(_Assembly):
    """A raster whose bands are rasters of one extent, on the cells of the finest."""

    def __init__(self, parts: Sequence[Raster], names: Sequence[str]) -> None:
        super().__init__(parts)
        self._sources = [(index, band) for index, part in enumerate(parts) for band in part.bands]
        self.bands = range(len(self._sources))
        self.codings = [coding for part in parts for coding in part.codings]
        self._types = [coding.dtype for coding in self.codings]
        self.facts = [
            fact._replace(description=_described(name, number, part))
            for part, name in zip(parts, names, strict=True)
            for number, fact in enumerate(part.facts)
        ]
        self.has_mask = any(part.has_mask for part in parts)
        self._note_image_bands()

    def _read_stored(self, window: Window, bands: Sequence[int]) -> list[Band]:
        found = []
        for index, group in groupby(bands, lambda band: self._sources[band][0]):
            run = list(group)
            if (shared := window.within(*self._spans[index].tolist())) is None:
                found += [Band.blank(window, self._types[band]) for band in run]
                continue
            own, spread = self._placements[index].source(shared)
            read = self._parts[index]._stored(own, [self._sources[band][1] for band in run])
            found += [band.picked(spread).padded(shared, window) for band in read]
        return found


class Mosaic(_Assembly):
    """A raster of tiles with the same bands, each in its own coding. The first valid cell wins."""

    def __init__(self, tiles: Sequence[Raster]) -> None:
        super().__init__(tiles)
        top, left = self._spans[:, ::2].min(axis=0).tolist()
        bottom, right = self._spans[:, 1::2].max(axis=0).tolist()
        a, b, c, d, e, f = self.transform
        self.transform = a, b, c + a * left + b * top, d, e, f + d * left + e * top
        if self.block[1] >= self.width:  # A tile's strips are no strips of the mosaic.
            side = min(self.height, self.width, 512)
            self.block = side, side
        self.height, self.width = bottom - top, right - left
        self._place()
        self.bands = range(len(tiles[0].bands))
        self.codings = [_common([tile.codings[band] for tile in tiles]) for band in self.bands]
        self.facts = [_merged_facts(tiles, band) for band in self.bands]
        self.image_bands = tuple(self.bands) if any(tile.image_bands for tile in tiles) else ()

    def read(self, window: Window) -> list[Band]:
        # Only a tile's decoded values tell which of its cells are valid.
        return self._read_stored(window, self.bands)

    def _read_stored(self, window: Window, bands: Sequence[int]) -> list[Band]:
        kinds = [each.decode(Band(np.zeros(0, each.dtype), None)).values for each in self.codings]
        canvases = [Band.blank(window, kind.dtype) for kind in kinds]
        (rows, columns), (top, bottom, left, right) = window.slices(), self._spans.T
        near = (top < rows.stop) & (bottom > rows.start)
        near &= (left < columns.stop) & (right > columns.start)
        for index in np.flatnonzero(near).tolist():
            if (shared := window.within(*self._spans[index].tolist())) is None:
                continue
            cells = shared.slices(window[:2])
            if any(np.asarray(canvas.missing)[cells].any() for canvas in canvases):
                own, spread = self._placements[index].source(shared)
                for canvas, band in zip(canvases, self._tile(index, bands).read(own), strict=True):
                    _paint(canvas, cells, band.picked(spread))
        return [Band(values, gaps if np.any(gaps) else None) for values, gaps in canvases]

    def _tile(self, index: int, bands: Sequence[int]) -> Raster:
        """A tile's bands, with the nodata values and codes that its layer has given the mosaic."""
        tile = self._parts[index].selected(bands)
        tile.zeros_are_fill = self.zeros_are_fill and bool(tile.image_bands)
        tile.codings = [
            own._replace(nodata=own.nodata + shared.nodata, recoding=shared.recoding)
            for own, shared in zip(tile.codings, self.codings, strict=True)
        ]
        return tile


def _described(name: str, place: int, part: Raster) -> str:
    if len(part.facts) == 1:
        return name
    return f"{name} {part.facts[place].description or place + 1}"


def _common(codings: list[BandCoding]) -> BandCoding:
    """A coding whose type can hold the values of all these codings."""
    scalings = {(coding.scale, coding.offset) for coding in codings}
    if len(scalings) > 1:
        return BandCoding(np.result_type(*{coding.precision for coding in codings}))
    return BandCoding(np.result_type(*{coding.dtype for coding in codings}), (), *scalings.pop())


def _merged_facts(tiles: Sequence[Raster], band: int) -> BandFacts:
    """Merge the tiles' class names for a band, as each may list only the classes that it has."""
    tables = [(tile, each) for tile in tiles if (each := tile.facts[band].classes) is not None]
    classes: dict[int, str] = {}
    for tile, table in tables:
        for code, name in table.items():
            if classes.setdefault(code, name).casefold() != name.casefold():
                raise WealdError(
                    f"In {tile.label} the code {code} means {name!r}, but in an earlier tile "
                    f"{classes[code]!r}. Give the tiles one set of codes."
                )
    return tiles[0].facts[band]._replace(classes=classes if tables else None)


def _paint(canvas: Band, cells: tuple[slice, slice], band: Band) -> None:
    """Fill those of the canvas's `cells` that are still missing."""
    gaps = np.asarray(canvas.missing)[cells]
    np.copyto(canvas.values[cells], band.values, "unsafe", where=True if gaps.all() else gaps)
    gaps &= False if band.missing is None else band.missing
