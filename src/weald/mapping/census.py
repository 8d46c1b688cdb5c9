"""Count the cells and the hectares of each class of a map, in one pass and in little memory."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from weald import limits, progress
from weald.data.rasters.raster import Band, BandCoding, Raster, Window
from weald.data.rasters.reading import small_cache
from weald.engine.jit import lean_kernel
from weald.engine.threads import parallel_map, slices
from weald.errors import WealdError
from weald.mapping.ground_areas import GroundAreas
from weald.variables.geometry.grids import Grid
from weald.variables.layers.sampling import chunk_shape

# One sum holds a count in its low bits and a weight above them, for this many cells at a time.
_COUNT_BITS, _CELLS_PER_SUM = 21, 2**20
_BYTES_PER_READ = 4  # Times a chunk's cells: narrow types are read several chunks at a time.
_LANES = 4  # Neighbours add to different sums, so that none waits for the one before.
_WIDEST_RANGE = 4096
_CACHE_BYTES = 2**23  # Each block is read once.

Slots = tuple[np.ndarray, Band]  # Each cell's slot, and a table of each slot's code.


class NotClasses(WealdError):
    """The map's values cannot be the codes of classes."""


@dataclass(frozen=True)
class MappedClass:
    """Codes that a map's legend gives the same name are one class."""

    name: str
    codes: tuple[int, ...]
    cells: int
    share: float
    """Of the mapped area."""
    hectares: float | None
    """None where the map has no CRS."""


class Chunk(NamedTuple):
    """A window of the map, with each cell as a slot: a short integer that stands for its code."""

    window: Window
    slots: np.ndarray
    codes: dict[int, int]
    """In order of slot, those that the window holds. Any other slot is nodata."""
    weights: np.ndarray
    run: int
    """As in `GroundAreas`."""


def take_census(
    raster: Raster,
    grid: Grid,
    threads: int,
    visit: Callable[[Chunk], None] | None = None,
    as_one_class: bool = False,
) -> list[MappedClass]:
    """The classes that the map holds, in order of code. `visit` sees each chunk, on any thread."""
    areas, lock = GroundAreas(grid), threading.Lock()
    cells: Counter[int] = Counter()
    weights: Counter[int] = Counter()

    read = partial(_read_presence, raster) if as_one_class else _slot_reader(raster)

    def count(window: Window) -> None:
        (slots, table), runs = read(window), areas.weights(window)
        codes, lead, found = {}, window.column % areas.run, list[tuple[int, int]]()
        for rows in slices(window.height, _CELLS_PER_SUM // window.width):
            sums = np.zeros(len(table.values) * _LANES, np.uint64)
            _add_up(slots[rows], runs[rows], areas.run, lead, sums)
            used = np.flatnonzero(sums != 0)
            found += zip((used // _LANES).tolist(), sums[used].tolist(), strict=True)
        with lock:
            for slot, both in sorted(found):
                if table.missing is None or not table.missing[slot]:
                    code = codes[slot] = int(table.values[slot])
                    cells[code] += both % 2**_COUNT_BITS
                    weights[code] += both >> _COUNT_BITS
            _refuse_many(len(cells), raster.label)
        if visit is not None and codes:
            visit(Chunk(window, slots, codes, runs, areas.run))
        advance(slots.size)

    height, width = chunk_shape(raster)
    height *= max(1, _BYTES_PER_READ // raster.codings[0].dtype.itemsize)
    windows = [
        Window(row, column, min(height, grid.height - row), min(width, grid.width - column))
        for row in range(0, grid.height, height)
        for column in range(0, grid.width, width)
    ]
    with progress.step("Counting cells", grid.cells) as advance, small_cache(_CACHE_BYTES):
        parallel_map(count, windows, threads)
    return _classes(cells, weights, raster.facts[0].classes or {}, areas.hectares_per_weight)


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
        classes.append(MappedClass(name, tuple(codes), size, weight / whole, hectares))
    return classes


def _slot_reader(raster: Raster) -> Callable[[Window], Slots]:
    """Most maps store short integers. Those are their own slots, and only a table is decoded."""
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
    """Slots from 1 for any type of cell, and 0 for nodata."""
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
    """The first run began `lead` cells before the window."""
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
