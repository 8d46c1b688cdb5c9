"""Choose the grid of a map from its layers and the user's options."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from weald import limits
from weald.data.crs import check_declared, same_crs, to_wkt
from weald.errors import WealdError
from weald.variables.geometry.grids import SNAP, Grid, describe_extent
from weald.variables.grid_overlap import cell_areas, centred_within, shared_window
from weald.variables.layers import Layer


class TrainedGrid(NamedTuple):
    """The grid on which a model's training polygons became cells."""

    grid: Grid
    is_whole: bool  # Whether the user chose its extent too, with --like.


def choose_grid(
    layers: Sequence[Layer],
    *,
    like: Any = None,
    bounds: Sequence[float] | None = None,
    cell_size: float | None = None,
    crs: Any = None,
    force_crs: Any = None,
    finest: bool = False,
    trained: TrainedGrid | None = None,
) -> Grid:
    """Choose a map's grid: that of `like`, the `trained` one, or a raster's where all overlap.

    That raster is the coarsest, or the `finest`. `force_crs` overrules the CRS of `like`.
    `bounds` and `cell_size` change its extent and its cells, in the units of its CRS.
    """
    if bounds is not None:
        _check_bounds(bounds)
    located = [(layer.label, layer.crs) for layer in layers]
    rasters = [(layer.label, layer.grid) for layer in layers if layer.grid and layer.sets_grid]
    grids, is_whole = [grid for _, grid in rasters], like is not None
    if like is not None:
        from weald.data.rasters.reading import open_raster

        template = open_raster(like)
        grid = Grid.of(template, crs, force_crs)
        check_declared([*located, (template.label, grid.crs)])
    elif trained and trained.is_whole and all(_lies_on(trained.grid, each) for each in grids):
        grid, is_whole = trained.grid, True
    elif rasters:
        check_declared(located)
        areas = cell_areas(grids)
        wanted = min(areas) if finest or trained else max(areas)
        grid = next(
            g for g, a in zip(grids, areas, strict=True) if abs(a - wanted) <= SNAP * wanted
        )
        grid = _continued(trained.grid, grid) if trained else grid
    elif bounds is not None and cell_size is not None:
        chosen = to_wkt(crs) or next((crs for _, crs in located), None)
        grid = Grid(chosen, (1, 0, 0, 0, -1, 0), 1, 1)
        check_declared([*located, ("the map", chosen)])
    else:
        raise WealdError(
            "No raster gives this map a grid. Give --like RASTER, or --bounds and --cell-size."
        )
    if cell_size is not None:
        grid = _with_cell_size(grid, bounds or grid.bounds, cell_size)
    elif bounds is not None:
        left, bottom, right, top = bounds
        corners = grid.locate(np.array([left, right] * 2), np.array([top, top, bottom, bottom]))
        grid = grid.cropped(centred_within(*corners))
    if not is_whole and bounds is None:
        grid = _intersection(grid, rasters)
    _check_size(grid)
    return grid


def _check_bounds(bounds: Sequence[float]) -> None:
    is_box = len(bounds) == 4 and all(map(math.isfinite, bounds))
    if not (is_box and bounds[0] < bounds[2] and bounds[1] < bounds[3]):
        raise WealdError(
            f"The bounds {tuple(bounds)} enclose nothing. Give W,S,E,N (XMIN,YMIN,XMAX,YMAX)."
        )


def _check_size(grid: Grid) -> None:
    if grid.width < 1 or grid.height < 1:
        raise WealdError("The bounds hold no cell's centre. Give them in the units of the grid.")
    remedy = "Give a larger --cell-size or smaller --bounds, in the units of the grid's CRS."
    limits.refuse_above(limits.MAX_MAP_CELLS, grid.cells, "cells in the map", remedy)
    side = max(grid.width, grid.height)
    limits.refuse_above(limits.MAX_GRID_SIDE, side, "cells along one side", remedy)


def _lies_on(grid: Grid, other: Grid) -> bool:
    """Whether the middle of either grid lies on the other."""
    pairs = (grid, other), (other, grid)
    return any(one.holds(*one.positions(two.lattice(2)))[4] for one, two in pairs)


def _continued(trained: Grid, finest: Grid) -> Grid:
    """Extend the trained grid over the finest raster, unless that is another scene."""
    if not same_crs(trained.crs, finest.crs):
        return finest
    is_alike = math.isclose(*cell_areas([trained, finest]), rel_tol=0.01)
    if is_alike and not _lies_on(trained, finest):
        return finest
    x, y = finest.place(np.array([[0], [finest.height]]), np.array([0, finest.width]))
    window = centred_within(*trained.locate(x + trained.turns(x.mean()), y))
    if min(window.height, window.width) < 1:
        return finest
    return replace(trained.cropped(window), crs=finest.crs)


def _intersection(grid: Grid, rasters: list[tuple[str, Grid]]) -> Grid:
    for label, other in rasters:
        window = shared_window(grid, other)
        if window is None and shared_window(other, grid):
            raise WealdError(
                f"{label} holds the centre of none of the map's cells. Give a smaller --cell-size, "
                "or take the grid of a finer raster with --like."
            )
        if window is None:
            raise WealdError(
                f"{label} ({describe_extent(other.bounds, other.crs)}) does not overlap the other "
                f"rasters ({describe_extent(grid.bounds, grid.crs)}). Check that it is the right "
                "file. If it declares the wrong CRS, overrule that with --crs NAME=CRS."
            )
        grid = grid.cropped(window)
    return grid


def _with_cell_size(grid: Grid, bounds: Sequence[float], size: float) -> Grid:
    left, bottom, right, top = map(float, bounds)
    width, height = (
        max(1, math.ceil(min(span / size, 1e18) - SNAP)) for span in (right - left, top - bottom)
    )
    return Grid(grid.crs, (size, 0.0, left, 0.0, -size, top), width, height)
