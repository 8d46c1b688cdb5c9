"""Count the cells and the hectares of each class of a map, in one pass and in little memory."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from weald import limits, progress
from weald.data.rasters.raster import Band, BandCoding, Raster, Window
from weald.data.rasters.reading import small_cache
from weald.engine.jit import lean_kernel
from weald.engine.threads import parallel_map, slices
from weald.errors import WealdError
from weald.mapping.ground_areas import GroundAreas
from weald.mapping.job import windows_between
from weald.variables.geometry.grids import Grid
from weald.variables.geometry.ragged import expand, totals
from weald.variables.layers.sampling import chunk_shape

# One sum holds a count in its low bits and a weight above them, for this many cells at a time.
_COUNT_BITS, _CELLS_PER_SUM = 21, 2**20
_BYTES_PER_READ = 4  # Times a chunk's cells: narrow types are read several chunks at a time.
_LANES = 4  # Neighbours add to different sums, so that none waits for the one before.
_WIDEST_RANGE = 4096
_CACHE_BYTES = 2**23  # Each block is read once.

Slots = tuple[np.ndarray, Band]  # Each cell's slot, and a table of each slot's code.
Sum = tuple[int, int, Any, Any]  # A zone, a slot, cells and weight: exact, so any order adds alike.


class NotClasses(WealdError):
    """Raised where a map's values cannot be the codes of classes."""


@dataclass(frozen=True)
class MappedClass:
    """A class and its extent in one zone. Codes that the legend names alike are one class."""

    name: str
    codes: tuple[int, ...]
    cells: float  # A cell that a zone's outline cuts counts by its share.
    share: float  # Of the zone's mapped area.
    hectares: float | None  # None where the map has no CRS.


class Chunk(NamedTuple):
    """A window of the map, with each cell as a slot: a short integer that stands for its code."""

    window: Window
    slots: np.ndarray
    codes: dict[int, int]  # Those that the window holds, in order of slot. Other slots are nodata.
    weights: np.ndarray
    run: int  # The cells along a row that share each weight.


def take_census(
    raster: Raster,
    grid: Grid,
    threads: int,
    visit: Callable[[Chunk], None] | None = None,
    as_one_class: bool = False,
    zones: np.ndarray | None = None,
) -> list[list[MappedClass]]:
    """Each zone's classes, in order of code. `visit` sees each chunk, on any thread.

    `zones` are valid polygons in the grid's CRS, and may overlap. By default the map is one zone.
    """
    areas, lock, seen = GroundAreas(grid), threading.Lock(), set[int]()
    cells, weights = (defaultdict[int, Counter[int]](Counter) for _ in range(2))
    read = partial(_read_presence, raster) if as_one_class else _slot_reader(raster)

    def count(window: Window) -> None:
        slots, table = read(window)
        chunk = Chunk(window, slots, {}, areas.weights(window), areas.run)
        sums = _sums(chunk, len(table.values)) if zones is None else _zone_sums(chunk, grid, zones)
        found = sorted(each for each in sums if table.missing is None or not table.missing[each[1]])
        with lock:
            for zone, slot, size, weight in found:
                code = chunk.codes[slot] = int(table.values[slot])
                cells[zone][code] += size
                weights[zone][code] += weight
            seen.update(chunk.codes.values())
            _refuse_many(len(seen), raster.label)
        if visit is not None and found:
            visit(chunk)
        advance(slots.size)

    height, width = chunk_shape(raster)
    height *= max(1, _BYTES_PER_READ // raster.codings[0].dtype.itemsize) if zones is None else 1
    cuts = [*range(0, grid.height, height), grid.height], [*range(0, grid.width, width), grid.width]
    with progress.step("Counting cells", grid.cells) as advance, small_cache(_CACHE_BYTES):
        parallel_map(count, windows_between(*cuts), threads)
    names, unit = raster.facts[0].classes or {}, areas.hectares_per_weight
    places = range(1 if zones is None else len(zones))
    return [_classes(cells[zone], weights[zone], names, unit) for zone in places]


def _sums(chunk: Chunk, slot_count: int) -> Iterator[Sum]:
    """Add up all of a chunk's cells, as zone 0."""
    window, slots, _, weights, run = chunk
    for rows in slices(window.height, _CELLS_PER_SUM // window.width):
        sums = np.zeros(slot_count * _LANES, np.uint64)
        _add_up(slots[rows], weights[rows], run, window.column % run, sums)
        used = np.flatnonzero(sums != 0)
        for lane, both in zip(used.tolist(), sums[used].tolist(), strict=True):
            yield 0, lane // _LANES, both % 2**_COUNT_BITS, both >> _COUNT_BITS


def _zone_sums(chunk: Chunk, grid: Grid, zones: np.ndarray) -> Iterator[Sum]:
    """Add up the share of each of a chunk's cells that each zone covers."""
    import shapely

    from weald.variables.geometry.coverage import batches, covered_runs

    part, (left, bottom, right, top) = grid.cropped(chunk.window), shapely.bounds(zones).T
    (west, south, east, north), turns = part.bounds, part.turns((left + right) / 2)
    is_near = (left + turns < east) & (right + turns > west) & (bottom < north) & (top > south)
    for batch in batches(np.where(is_near, zones, np.array(None)), part):
        runs = covered_runs(zones[batch], 2, part)
        run, step = expand(runs.length)
        rows, columns, shares = runs.row[run], runs.column[run] + step, runs.weight[run]
        weights = chunk.weights[rows, (chunk.window.column % chunk.run + columns) // chunk.run]
        both = np.column_stack([shares, shares * weights])
        sums = totals(batch[runs.owner][run], chunk.slots[rows, columns], both)
        for zone, slot, (size, weight) in zip(*(each.tolist() for each in sums), strict=True):
            yield zone, slot, Fraction(size), Fraction(weight)


def _classes(
    cells: Counter[int], weights: Counter[int], names: Mapping[int, str], unit: float | None
) -> list[MappedClass]:
    by_name: dict[str, list[int]] = {}
    for code in sorted(cells):
        by_name.setdefault(names.get(code, str(code)), []).append(code)
    classes, whole = [], weights.total()
    for name, codes in by_name.items():
        size, weight = (sum(counter[code] for code in codes) for counter in (cells, weights))
        hectares = None if unit is None else float(weight * unit)
        count = size if isinstance(size, int) else float(size)
        classes.append(MappedClass(name, tuple(codes), count, float(weight / whole), hectares))
    return classes


def _slot_reader(raster: Raster) -> Callable[[Window], Slots]:
    """A function that reads a window as slots. Short integers, the usual case, are their own."""
    (coding,) = raster.codings
    dtype, is_scaled = coding.dtype, (coding.scale, coding.offset) != (1, 0)
    if dtype.kind not in "iu" or dtype.itemsize > 2 or is_scaled:
        return lambda window: _numbered(raster.read(window)[0], raster.label)
    unsigned, stored = np.dtype(f"u{dtype.itemsize}"), raster.selected([0])
    stored.codings = [BandCoding(dtype)]
    table = coding.decode(Band(np.arange(256**dtype.itemsize, dtype=unsigned).view(dtype), None))

    def read(window: Window) -> Slots:
        (band,) = stored.read(window)
        if band.missing is None:
            return band.values.view(unsigned), table
        return _numbered(coding.decode(band), raster.label)

    return read


def _read_presence(raster: Raster, window: Window) -> Slots:
    ((values, missing),) = raster.read(window)
    return _numbered(Band(np.zeros(values.shape, np.uint8), missing), raster.label)


def _numbered(band: Band, label: str) -> Slots:
    """Give cells of any type slots from 1, and nodata the slot 0."""
    values, missing = band
    values = values.view(np.uint8) if values.dtype.kind == "b" else values
    if missing is not None:  # A marker would widen the range.
        values = np.where(missing, 0 if missing.all() else values.flat[missing.argmin()], values)
    low, high = values.min().item(), values.max().item()
    if max(-low, high) > 2**53 or (values.dtype.kind == "f" and (values != np.rint(values)).any()):
        raise NotClasses(f"{label} holds numbers that are no whole codes of classes.")
    if high - low < _WIDEST_RANGE:
        codes = np.arange(int(low), int(high) + 1)
        whole = values.astype(np.int64) if values.dtype.kind == "f" else values
        slots = whole.astype(np.uint16, order="C")
        slots -= np.uint16((int(low) - 1) % 2**16)  # Both wrap around alike.
    else:
        codes = np.unique(values)
        _refuse_many(len(codes), label)
        slots = np.searchsorted(codes, values, "right").astype(np.uint16, order="C")
    if missing is not None:
        slots *= ~missing
    return slots, Band(np.insert(codes, 0, 0), np.arange(len(codes) + 1) == 0)


def _refuse_many(count: int, label: str) -> None:
    if count > limits.MAX_CLASSES:
        raise NotClasses(
            f"{label} holds over {limits.MAX_CLASSES:,} different values, too many for classes."
        )


@lean_kernel
def _add_up(slots: np.ndarray, weights: np.ndarray, run: int, lead: int, sums: np.ndarray) -> None:
    """Add each cell and its weight to its slot. The first run began `lead` cells to the left."""
    height, width = slots.shape
    lanes = np.uint64(_LANES)
    for row in range(height):
        for index in range(weights.shape[1]):
            both = (weights[row, index] << np.uint64(_COUNT_BITS)) + np.uint64(1)
            start, stop = max(index * run - lead, 0), min((index + 1) * run - lead, width)
            rest = stop - (stop - start) % _LANES
            for first in range(start, rest, _LANES):
                for lane in range(_LANES):
                    sums[slots[row, np.uint64(first + lane)] * lanes + np.uint64(lane)] += both
            for column in range(rest, stop):
                sums[slots[row, column] * lanes] += both
