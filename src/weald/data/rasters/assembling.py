"""Sort a pattern's files into bands and tiles."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from weald.data.crs import crs_name, same_crs
from weald.data.rasters.band_names import band_keys
from weald.data.rasters.files import open_file
from weald.data.rasters.mosaics import Mosaic, Stack
from weald.data.rasters.patterns import Member, find_files
from weald.data.rasters.raster import Raster, ReadingRules
from weald.errors import WealdError, listed, warn

_NEARLY_ALL = 0.9


def open_pattern(pattern: Path, part: str | None, rules: ReadingRules) -> Raster:
    """Open a pattern's files as one raster. `part` picks a band, a file, or a part of each file."""
    files, label = find_files(pattern), str(pattern) if part is None else f"{pattern}::{part}"
    if named := [file for file in files if part in _spellings(file)]:
        files, part = named, None
    of_whole = part if part and part.isdecimal() and len(files) > 1 else None
    # These rules are for a raster that is given alone.
    rules = replace(rules, gdal_only=False, alpha_is_band=False, literal_tags=False)
    opened = [open_file(file, None if of_whole else part, rules) for file in files]
    rasters = _without_indexes(dict(zip(files, opened, strict=True)))
    for file, raster in zip(files, opened, strict=True):
        raster.label = str(file)
        if isinstance(file, Member):
            raster.archive, raster.files = file.archive, (file.archive.path,)
    if len(opened) == 1:
        return opened[0]
    _check_crs(list(rasters.values()))
    tiles = [_stacked(group) for group in _by_extent(rasters)]
    whole = tiles[0] if len(tiles) == 1 else Mosaic([_with_bands_of(tiles[0], t) for t in tiles])
    whole.label = label
    return whole if of_whole is None else whole.selected([whole._place_of(of_whole)])


def _spellings(file: Path | Member) -> set[str]:
    name = file.inner if isinstance(file, Member) else PurePath(file.name)
    return {name.as_posix(), name.name, name.stem}


def _without_indexes(rasters: dict[Path | Member, Raster]) -> dict[str, Raster]:
    """Drop any VRT over the other files, which would bring them in twice."""
    paths = {os.path.abspath(file) for file in rasters}  # noqa: PTH100 - it also drops ".."
    return {
        str(file): raster
        for file, raster in rasters.items()
        if not str(file).lower().endswith(".vrt")
        or paths.isdisjoint(map(os.path.abspath, raster.files[1:]))
    }


def _check_crs(rasters: Sequence[Raster]) -> None:
    first = rasters[0]
    for other in rasters:
        if (first.crs is None) != (other.crs is None) or not same_crs(first.crs, other.crs):
            raise WealdError(
                f"{other.label} is in {crs_name(other.crs)}, but {first.label} is in "
                f"{crs_name(first.crs)}. Give the files one CRS, or narrow the pattern."
            )


def _by_extent(rasters: dict[str, Raster]) -> list[dict[str, Raster]]:
    """Group rasters by extent. Those with other cell sizes may end within a coarse cell."""
    a, b, c, d, e, f = np.array([raster.transform for raster in rasters.values()]).T
    height, width = np.array([(raster.height, raster.width) for raster in rasters.values()]).T
    rows, columns = np.outer([0, 0, 1, 1], height), np.outer([0, 1, 0, 1], width)
    x, y = a * columns + b * rows + c, d * columns + e * rows + f
    boxes, sizes = np.array([x.min(0), y.min(0), x.max(0), y.max(0)]), np.abs(a * e - b * d) ** 0.5
    sides, items = np.minimum(*(boxes[2:] - boxes[:2])), list(rasters.items())
    groups, free, alike = [], np.ones(len(items), bool), []
    for first in range(len(items)):
        if free[first]:
            is_other_size = np.abs(sizes / sizes[first] - 1) > 0.01
            slack = np.maximum(sizes, sizes[first]) * np.where(is_other_size, 0.99, 0.01)
            apart = np.abs(boxes - boxes[:, [first]]).max(axis=0)
            same = free & (apart <= np.minimum(slack, sides[first] / 2))
            free &= ~same
            groups.append(dict(items[index] for index in np.flatnonzero(same)))
            near = np.flatnonzero(free & (apart < (1 - _NEARLY_ALL) / 2 * sides[first]))
            alike += [(items[first][0], items[index][0]) for index in near[:1]]
    for one, other in alike[:1] if len(groups) == len(items) else ():
        warn(
            f"{one} and {other} cover nearly but not exactly the same ground, so they are taken as "
            "tiles, and the first valid cell wins. If they are bands, give each as a --raster."
        )
    return groups


def _stacked(group: dict[str, Raster]) -> Raster:
    if len(group) == 1:
        return next(iter(group.values()))
    names = [PurePath(name).name for name in group]
    if len({*names}) < len(names):  # As in 2020/ndvi.tif and 2021/ndvi.tif.
        shared = os.path.commonpath(list(group))
        names = [PurePath(name).relative_to(shared).as_posix() for name in group]
    return Stack(list(group.values()), names)


def _with_bands_of(first: Raster, tile: Raster) -> Raster:
    """Put a tile's bands in the first tile's order, or refuse it if they are other bands."""
    wanted, given = ([fact.description for fact in each.facts] for each in (first, tile))
    if wanted == given:
        return tile
    ours, theirs = band_keys(wanted), band_keys(given)
    if len({*ours}) == len(ours) == len(theirs) and {*ours} == {*theirs}:
        return tile.selected([theirs.index(key) for key in ours])
    if len(ours) == len(theirs) and (ours == theirs or {*ours} & {*theirs} <= {""}):
        return tile
    raise WealdError(
        f"The tile of {tile.label} has {_bands(given)}, but that of {first.label} has "
        f"{_bands(wanted)}. Give every tile the same bands, or narrow the pattern."
    )


def _bands(descriptions: list[str]) -> str:
    count = f"{len(descriptions)} band{'s' * (len(descriptions) > 1)}"
    return f"{count} ({listed(descriptions, 12)})" if any(descriptions) else count
