"""Computed rasters, for the steps of expressions that depend on rasters alone.

So a slope or an index is sampled, summarised and tiled by the code that serves any raster.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from weald.data.rasters.raster import Band, BandCoding, BandFacts, Raster, Window
from weald.expressions.functions import FOCAL, WINDOWS
from weald.expressions.steps import Step, evaluate
from weald.variables.derived.derivation import leaves
from weald.variables.geometry.grids import Grid, Tile
from weald.variables.grid_overlap import cell_areas
from weald.variables.layers.layer import Layer, Recipe
from weald.variables.layers.raster import RasterLayer

_VALUES_PER_READ = 2**23
_FEWEST_ROWS = 16


class RasterSteps:
    """Steps that are computed from raster layers, each on the cells of its finest raster."""

    def __init__(self, steps: Sequence[Step], layers: Sequence[Layer]) -> None:
        self.steps = steps
        rasters = [layer for layer in layers if isinstance(layer, RasterLayer)]
        self._rasters = [rasters[i] for i in _finest_first(tuple(each.grid for each in rasters))]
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
            operation = self.steps[index].operation
            kind = (
                "window" if operation in WINDOWS else "input" if operation == "input" else "local"
            )
            groups[self._ranks[index], kind].append(index)
        for (rank, kind), group in groups.items():
            base = self._rasters[rank]
            if kind == "input":
                names = [self.steps[index].value for index in group]
                places = {name: place for place, name in enumerate(base.variables)}
                yield group, base.selected([places[name] for name in names], names)
                continue
            raster = (_WindowRaster if kind == "window" else _LocalRaster)(self, group, base)
            recipe = Recipe("raster", "", sampling=base.recipe.sampling)
            bands = zip(recipe.variables(len(group)), group, strict=True)
            flagged = tuple(name for name, index in bands if index in codes)
            yield group, RasterLayer(replace(recipe, categorical=flagged), raster)

    def on_tile(self, wanted: Sequence[int], tile: Tile) -> list[np.ndarray]:
        given: dict[int, np.ndarray] = {}
        for group, layer in self.as_layers(leaves(self.steps, wanted)):
            given.update(zip(group, (band.filled() for band in layer.on_tile(tile)), strict=True))
        return evaluate(self.steps, wanted, given, tile.size)


@lru_cache(maxsize=64)
def _finest_first(grids: tuple[Grid, ...]) -> list[int]:
    return np.argsort(cell_areas(list(grids)), kind="stable").tolist()


class _LocalRaster(Raster):
    """A raster whose bands are steps that are computed cell by cell."""

    def __init__(self, source: RasterSteps, steps: Sequence[int], base: RasterLayer) -> None:
        self._source, self._grid, self.bands = source, base.grid, steps
        self.label, self.block = base.label, base.raster.block
        self.crs, self.transform = base.grid.crs, base.grid.transform
        self.height, self.width = base.grid.height, base.grid.width
        self.codings = [BandCoding(np.dtype(np.float64))] * len(steps)
        self.facts = [BandFacts()] * len(steps)

    def _read_stored(self, window: Window, bands: Sequence[int]) -> list[Band]:
        return [Band(plane, None) for plane in self._planes(bands, window)]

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

    def _read_stored(self, window: Window, bands: Sequence[int]) -> list[Band]:
        steps = [self._source.steps[band] for band in bands]
        reach = max(step.value // 2 for step in steps)
        row, column, height, width = window
        padded = Window(row - reach, column - reach, height + 2 * reach, width + 2 * reach)
        operands = list(dict.fromkeys(step.operands[0] for step in steps))
        planes = dict(zip(operands, self._planes(operands, padded), strict=True))
        return [Band(each, None) for each in self._results(steps, planes, reach, window)]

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
                rises[operand] = gradients(cells, self._grid, window)
            yield terrain_value(operation, rises[operand]).astype(np.float64)
