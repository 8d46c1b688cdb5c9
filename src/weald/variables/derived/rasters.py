"""Computed rasters, for the steps of expressions that depend on rasters alone.

So a slope or an index is sampled, summarised and tiled by the code that serves any raster.
"""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from weald.data.rasters.raster import Band, BandCoding, BandFacts, Raster, Window
from weald.expressions.functions import COMPARISONS, FOCAL, LOGIC, TERRAIN
from weald.expressions.steps import Step, evaluate, needed
from weald.variables.derived.derivation import leaves
from weald.variables.geometry.grids import Grid, Tile
from weald.variables.grid_overlap import cell_areas
from weald.variables.layers.layer import Layer, Recipe
from weald.variables.layers.raster import RasterLayer

_VALUES_PER_READ = 2**23
_FEWEST_ROWS = 16
_EXACT = ("bit", "==", "!=")
_KINDS = {"input": "input"} | dict.fromkeys(TERRAIN, "terrain") | dict.fromkeys(FOCAL, "focal")


class RasterSteps:
    """Steps that are computed from raster layers, each on the cells of its finest raster."""

    def __init__(self, steps: Sequence[Step], layers: Sequence[Layer]) -> None:
        self.steps = steps
        self._heights: Collection[int] = ()  # The steps that are interpolated in any case.
        rasters = [
            part for each in layers if isinstance(each, RasterLayer) for part in _split(each)
        ]
        self._rasters = [rasters[i] for i in _finest_first(tuple(map(_finest_grid, rasters)))]
        ranks = {name: rank for rank, each in enumerate(self._rasters) for name in each.variables}
        self._ranks: list[int] = []
        for step in steps:
            own = ranks.get(step.value, len(rasters)) if step.operation == "input" else len(rasters)
            self._ranks.append(min([own, *(self._ranks[each] for each in step.operands)]))

    def as_layers(
        self, wanted: Sequence[int], codes: Collection[int] = ()
    ) -> Iterator[tuple[list[int], RasterLayer]]:
        """Yield layers whose bands are the `wanted` steps, each after the list of its steps."""
        groups = defaultdict(list)
        for index in dict.fromkeys(wanted):
            kind = _KINDS.get(self.steps[index].operation, "local")
            groups[self._ranks[index], kind, index in self._heights].append(index)
        for (rank, kind, is_height), group in groups.items():
            base = self._rasters[rank]
            if is_height and not base.recipe.rules.on_finest_cells:
                base = base.with_recipe(replace(base.recipe, sampling="bilinear"))
            if kind == "input":
                names = [self.steps[index].value for index in group]
                places = {name: place for place, name in enumerate(base.variables)}
                yield group, base.selected([places[name] for name in names], names)
                continue
            source = self._smoothed(group) if kind == "terrain" else self
            raster = (_LocalRaster if kind == "local" else _WindowRaster)(source, group, base)
            recipe = Recipe("raster", "", sampling=base.recipe.sampling)
            bands = zip(recipe.variables(len(group)), group, strict=True)
            flagged = tuple(name for name, index in bands if index in codes)
            yield group, RasterLayer(replace(recipe, categorical=flagged), raster)

    def on_tile(self, wanted: Sequence[int], tile: Tile) -> list[np.ndarray]:
        given: dict[int, np.ndarray] = {}
        for group, layer in self.as_layers(leaves(self.steps, wanted)):
            given.update(zip(group, (band.filled() for band in layer.on_tile(tile)), strict=True))
        return evaluate(self.steps, wanted, given, tile.size)

    def swapped(self, sheet: RasterLayer) -> "RasterSteps":
        """A copy in which one sheet stands in for its whole layer."""
        changed = copy.copy(self)
        changed._rasters = [
            sheet if layer.variables == sheet.variables else layer for layer in self._rasters
        ]
        return changed

    def _smoothed(self, slopes: Sequence[int]) -> "RasterSteps":
        """A copy that interpolates coarser heights, since repeated cells would be terraces."""
        used = [self.steps[index] for index in needed(self.steps, slopes)]
        codes = [each for step in used if step.operation in _EXACT for each in step.operands]
        untested = [step._replace(operands=step.operands[_tests_in(step) :]) for step in self.steps]
        changed = copy.copy(self)
        changed._heights = {*needed(untested, slopes)} - {*needed(self.steps, codes)}
        return changed


def _tests_in(step: Step) -> int:
    """How many of a step's first operands are only tested, so that they give no heights."""
    if step.operation in ("bit", *COMPARISONS, *LOGIC):
        return len(step.operands)
    return int(step.operation == "where")


def _split(layer: RasterLayer) -> list[RasterLayer]:
    """A layer for each group of variables that share their cells."""
    return [
        sheets[0] if len(sheets) == 1 else layer.selected(places, sheets[0].variables)
        for places, sheets in layer.sheets()
    ] or [layer]


def _finest_grid(layer: RasterLayer) -> Grid:
    grids = tuple(sheet.grid for _, sheets in layer.sheets() for sheet in sheets) or (layer.grid,)
    return grids[_finest_first(grids)[0]]


@lru_cache(maxsize=64)
def _finest_first(grids: tuple[Grid, ...]) -> list[int]:
    return np.argsort(cell_areas(list(grids)), kind="stable").tolist()


def _are_blank(layer: RasterLayer, tile: Tile) -> np.ndarray:
    return np.logical_and.reduce([np.isnan(band.filled()) for band in layer.on_tile(tile)])


class _LocalRaster(Raster):
    """A raster whose bands are steps that are computed cell by cell."""

    _whole: RasterLayer | None = None  # The mosaic of which the base is one sheet, if it is one.

    def __init__(self, source: RasterSteps, steps: Sequence[int], base: RasterLayer) -> None:
        self._source, self._base, self._grid, self.bands = source, base, base.grid, steps
        self.label, self.block = base.label, base.raster.block
        self.crs, self.transform = base.grid.crs, base.grid.transform
        self.height, self.width = base.grid.height, base.grid.width
        self.codings = [BandCoding(np.dtype(np.float64))] * len(steps)
        self.facts = [BandFacts()] * len(steps)

    def sheets(self) -> list[tuple[list[int], list[Raster]]]:
        places = list(range(len(self.bands)))
        return [(places, list(map(self._on, sheets))) for _, sheets in self._base.sheets()]

    def _on(self, sheet: RasterLayer) -> Raster:
        part = type(self)(self._source.swapped(sheet), self.bands, sheet)
        part._whole = self._base
        return part

    def _read_stored(self, window: Window, bands: Sequence[int]) -> list[Band]:
        elsewhere = self._on_other_sheets(window)
        return [Band(plane, elsewhere) for plane in self._computed(bands, window)]

    def _on_other_sheets(self, window: Window) -> np.ndarray | None:
        """The cells that another sheet must give. A focal mean would reach over into them."""
        if self._whole is None:
            return None
        tile = Tile(self._grid, window)
        found = _are_blank(self._base, tile)
        if found.any():
            found[found] = ~_are_blank(self._whole, tile.narrowed(found.copy()))
        return found.reshape(window[2:])

    def _computed(self, bands: Sequence[int], window: Window) -> Iterable[np.ndarray]:
        return self._planes(bands, window)

    def _planes(self, steps: Sequence[int], window: Window) -> np.ndarray:
        """Compute steps in a window, NaN off the raster. Strips bound the memory of many bands."""
        planes, inside = np.full((len(steps), *window[2:]), np.nan), self._grid.clipped(window)
        assert inside is not None
        inputs, bottom = len(leaves(self._source.steps, steps)), inside.row + inside.height
        height = max(_FEWEST_ROWS, _VALUES_PER_READ // (inputs * inside.width))
        for row in range(inside.row, bottom, height):
            strip = inside._replace(row=row, height=min(height, bottom - row))
            found = self._source.on_tile(steps, Tile(self._grid, strip))
            for plane, values in zip(planes, found, strict=True):
                plane[strip.slices(window[:2])] = values.reshape(strip[2:])
        return planes


class _WindowRaster(_LocalRaster):
    """A raster whose bands are steps that need the cells around each cell, such as a slope."""

    def _computed(self, bands: Sequence[int], window: Window) -> Iterable[np.ndarray]:
        steps = [self._source.steps[band] for band in bands]
        reach = max(step.value // 2 for step in steps)
        row, column, height, width = window
        padded = Window(row - reach, column - reach, height + 2 * reach, width + 2 * reach)
        operands = list(dict.fromkeys(step.operands[0] for step in steps))
        planes = dict(zip(operands, self._planes(operands, padded), strict=True))
        return self._results(steps, planes, reach, window)

    def _results(
        self, steps: Sequence[Step], planes: Mapping[int, np.ndarray], reach: int, window: Window
    ) -> Iterator[np.ndarray]:
        from weald.variables.derived.focal import focal_statistic
        from weald.variables.derived.terrain import gradients, terrain_value

        rises = {}
        for operation, (operand,), side in steps:
            needs = slice(reach - side // 2, side // 2 - reach or None)
            cells = np.ascontiguousarray(planes[operand][needs, needs])
            if operation in FOCAL:
                yield focal_statistic(operation, cells, side)
                continue
            if operand not in rises:
                grid_north = self._base.recipe.rules.grid_north
                rises[operand] = gradients(cells, self._grid, window, grid_north)
            yield terrain_value(operation, rises[operand]).astype(np.float64)
