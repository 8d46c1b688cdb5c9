"""Join several rasters into one: a stack of bands, or a mosaic of tiles. No cell is interpolated.

A VRT would serve only plain tiles, since the first valid cell wins and GDAL does not know which
cells are missing by `--nodata-value`, by zeros in every band, or by a NetCDF file's attributes.
"""

import copy
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Self

import numpy as np

from weald.data.rasters.placing import Placement, by_cells, finest
from weald.data.rasters.raster import Band, BandCoding, BandFacts, Raster, ReadingRules, Window
from weald.errors import WealdError

_MOST_CELLS_SKIPPED = 2**22


class _Assembly(Raster):
    """A raster of parts. A read takes, for each cell, the part's cell under its centre."""

    _sheets: Sequence[tuple[set[int], list["_Assembly"]]] = ()  # As `sheets`, by stored band.

    def __init__(self, parts: Sequence[Raster]) -> None:
        first = finest(parts)
        self.label, self.crs = first.label, first.crs
        self.files = tuple(dict.fromkeys(file for part in parts for file in part.files))

    def release(self) -> None:
        for part in self._parts:
            part.release()

    def sheets(self) -> list[tuple[list[int], list[Raster]]]:
        return [
            (places, [self._like(sheet) for sheet in sheets])
            for bands, sheets in self._sheets
            if (places := [place for place, band in enumerate(self.bands) if band in bands])
        ]

    def _like(self, sheet: "_Assembly") -> Raster:
        """A copy of a sheet, with the bands and the codings that this raster has now."""
        sheet = copy.copy(sheet)
        sheet.bands, sheet.codings, sheet.facts = self.bands, self.codings, self.facts
        sheet.label, sheet.zeros_are_fill = self.label, self.zeros_are_fill
        return sheet

    def _lay(self, parts: Sequence[Raster], covered: Sequence[Raster]) -> Self:
        """Place the parts on the cells of the finest of `covered`, extended over all of those."""
        first = finest(covered)
        spans = np.array([Placement.of(part, first).spans for part in covered])
        top, left = spans[:, ::2].min(axis=0).tolist()
        bottom, right = spans[:, 1::2].max(axis=0).tolist()
        a, b, c, d, e, f = first.transform
        self.transform = a, b, c + a * left + b * top, d, e, f + d * left + e * top
        self.height, self.width = bottom - top, right - left
        self.block = first.block if first.block[1] < first.width else self._block_for(first)
        self._parts, self._placements = parts, [Placement.of(part, self) for part in parts]
        self._spans = np.array([each.spans for each in self._placements])
        return self

    def _block_for(self, striped: Raster) -> tuple[int, int]:
        """The blocks of the whole, where those of its finest part are strips."""
        return striped.block[0], max(striped.block[1], self.width)


class Stack(_Assembly):
    """A raster whose bands are rasters of the same ground, on the cells of the finest."""

    def __init__(self, parts: Sequence[Raster], names: Sequence[str], rules: ReadingRules) -> None:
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
        first = finest(parts)
        groups = [[first]] if rules.on_finest_cells else by_cells(parts)
        self._lay(parts, next(group for group in groups if first in group))
        if len(groups) > 1:  # Each sheet keeps every part, as a collar is 0 in all the bands.
            owners = [parts[index] for index, _ in self._sources]
            self._sheets = [
                (
                    {band for band, part in enumerate(owners) if part in group},
                    [copy.copy(self)._lay(parts, group)],
                )
                for group in groups
            ]

    def _read_stored(self, window: Window, bands: Sequence[int]) -> list[Band]:
        found = []
        for index, group in groupby(bands, lambda band: self._sources[band][0]):
            run = list(group)
            if (shared := window.within(*self._spans[index].tolist())) is None:
                found += [Band.blank(window, self._types[band]) for band in run]
                continue
            own, spread = self._placements[index].source(shared)
            if own.height * own.width - shared.height * shared.width > _MOST_CELLS_SKIPPED:
                found += self._read_in_halves(window, run)
                continue
            read = self._parts[index]._stored(own, [self._sources[band][1] for band in run])
            found += [band.picked(spread).padded(shared, window) for band in read]
        return found

    def _read_in_halves(self, window: Window, bands: Sequence[int]) -> list[Band]:
        """Read a window by halves, as the finer cells under all of it may not fit in memory."""
        row, column, height, width = window
        down, across = (height // 2, 0) if height > width else (0, width // 2)
        halves = (
            Window(row, column, down or height, across or width),
            Window(row + down, column + across, height - down, width - across),
        )
        canvases = [Band.blank(window, self._types[band]) for band in bands]
        for half in halves:
            for canvas, band in zip(canvases, self._read_stored(half, bands), strict=True):
                _paint(canvas, half.slices(window[:2]), band)
        return canvases


class Mosaic(_Assembly):
    """A raster of tiles with the same bands, each in its own coding. The first valid cell wins."""

    def __init__(self, tiles: Sequence[Raster], rules: ReadingRules) -> None:
        super().__init__(tiles)
        self._lay(tiles, tiles)
        self.bands = range(len(tiles[0].bands))
        self.codings = [_common([tile.codings[band] for tile in tiles]) for band in self.bands]
        self.facts = [_merged_facts(tiles, band) for band in self.bands]
        self.image_bands = tuple(self.bands) if any(tile.image_bands for tile in tiles) else ()
        groups = [] if rules.on_finest_cells else _bands_by_cells(tiles)
        if sum(len(sheets) for _, sheets in groups) > 1:
            self._sheets = [
                (bands, [copy.copy(self)._lay(each, each) for each in sheets])
                for bands, sheets in groups
            ]

    def _block_for(self, striped: Raster) -> tuple[int, int]:
        side = min(striped.height, striped.width, 512)  # A tile's strips are none of the mosaic's.
        return side, side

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
            own._replace(
                nodata=own.nodata + shared.nodata, recoding=shared.recoding, markers=shared.markers
            ).converted(*shared.conversion)
            for own, shared in zip(tile.codings, self.codings, strict=True)
        ]
        return tile


def _bands_by_cells(tiles: Sequence[Raster]) -> list[tuple[set[int], list[list[Raster]]]]:
    """The bands that share their cells in every tile, each with its tiles grouped by those."""
    holders = [[tile] * len(tile.bands) for tile in tiles]
    for tile, row in zip(tiles, holders, strict=True):
        for places, (sheet,) in tile.sheets():
            for place in places:
                row[place] = sheet
    bands = defaultdict(set)
    for band, column in enumerate(zip(*holders, strict=True)):
        bands[column].add(band)
    return [(group, by_cells(column)) for column, group in bands.items()]


def _described(name: str, place: int, part: Raster) -> str:
    if len(part.facts) == 1:
        return name
    return f"{name} {part.facts[place].description or place + 1}"


def _common(codings: list[BandCoding]) -> BandCoding:
    """A coding whose type can hold the values of all these codings."""
    scalings = {(coding.scale, coding.offset) for coding in codings}
    if len(scalings) > 1 or any(coding.conversion != (1, 0) for coding in codings):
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
