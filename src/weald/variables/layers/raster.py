"""The raster layer, which gives a variable for each band."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from weald.data.rasters.raster import Band, BandFacts, Raster, Window
from weald.data.rasters.reading import open_raster, small_cache
from weald.variables.geometry.grids import Grid, Tile, offset_in
from weald.variables.geometry.locations import Points
from weald.variables.layers.layer import Layer, Recipe

if TYPE_CHECKING:
    from weald.variables.geometry.shapes import Shapes


class RasterLayer(Layer):
    grid: Grid
    sets_grid = True

    def __init__(self, recipe: Recipe, source: Any) -> None:
        is_computed = isinstance(source, Raster)
        self.raster = source if is_computed else open_raster(source, recipe.part, recipe.rules)
        super().__init__(recipe, len(self.raster.codings))
        self.grid = Grid.of(self.raster, recipe.crs, recipe.force_crs)
        self.crs, self.files, self.is_lazy = self.grid.crs, self.raster.files, self.raster.is_lazy
        self.raster.codings = [
            coding._replace(nodata=coding.nodata + recipe.nodata_values)
            for coding in self.raster.codings
        ]
        self._follow_recipe()

    def _follow_recipe(self) -> None:
        codes = self.categorical
        self._is_categorical = np.array([name in codes for name in self.variables])
        is_image = bool(self.raster.image_bands) and not codes
        self.drops_zeros = self.raster.zeros_are_fill = self.recipe.zeros_are_fill and is_image

    @property
    def facts(self) -> dict[str, BandFacts]:
        return dict(zip(self.variables, self.raster.facts, strict=True))

    @property
    def descriptions(self) -> dict[str, str]:
        return {name: fact.description for name, fact in self.facts.items() if fact.description}

    @property
    def class_names(self) -> dict[str, Mapping[int, str]]:
        return {name: fact.classes for name, fact in self.facts.items() if fact.classes is not None}

    def with_recipe(self, recipe: Recipe) -> Self:
        return super().with_recipe(recipe).selected(range(len(self.variables)), self.variables)

    def selected(self, places: Sequence[int], names: Sequence[str]) -> Self:
        part = super().selected(places, names)
        part.raster = self.raster.selected(places)
        part._follow_recipe()
        return part

    def recoded(self, recodings: Mapping[str, Mapping[int, int]]) -> Self:
        changed = self.with_recipe(self.recipe)
        changed.raster.codings = [
            coding._replace(recoding=tuple(sorted(recodings.get(name, {}).items())))
            for name, coding in zip(self.variables, self.raster.codings, strict=True)
        ]
        return changed

    def at_points(self, points: Points, threads: int = 1) -> list[np.ndarray]:
        from weald.variables.layers.sampling import sample

        rows, columns = self.grid.positions(points)
        nearest = self._is_categorical | (self.recipe.sampling == "nearest")
        with small_cache():
            return list(sample(self.raster, rows, columns, nearest, threads))

    def over_shapes(self, shapes: "Shapes", threads: int = 1) -> list[np.ndarray]:
        from weald.variables.layers.summaries import summarise_cells, summarise_points

        categorical = self._is_categorical
        if shapes.dimension:
            with small_cache():
                found = summarise_cells(self.raster, self.grid, shapes, categorical, threads)
        else:
            points, owners = shapes.vertices()
            values = np.array(self.at_points(points, threads))
            found = summarise_points(values, owners, len(shapes), categorical)
        return list(found.astype(self.raster.precision))

    def on_tile(self, tile: Tile) -> list[Band]:
        offset = offset_in(tile.grid, self.grid)
        if offset is None:
            columns = self.at_points(tile.centres)
            return [Band(values, np.isnan(values)) for values in columns]
        row, column, height, width = tile.window
        window = Window(row + offset[0], column + offset[1], height, width)
        if (inside := self.grid.clipped(window)) is None:
            return [Band.blank(window, np.uint8).picked(tile.pick)] * len(self.variables)
        return [band.padded(inside, window).picked(tile.pick) for band in self.raster.read(inside)]

    def covers_any(self, points: Points) -> bool:
        return self.grid.meets(points)
