"""Place the rows of a Gaussian GRIB grid, which GDAL spaces as widely as its columns."""

from pathlib import Path

from weald.data.rasters.raster import Transform
from weald.sources import file_start

_HEADER_BYTES = 2**16


def gaussian_placement(path: Path, transform: Transform, height: int) -> Transform:
    """The transform with its rows evenly between the first and last, if the grid is Gaussian.

    Gaussian latitudes are evenly spaced to about 1% of a cell, which NetCDF files must meet too.
    """
    ends = _gaussian_ends(file_start(path, _HEADER_BYTES)) if path.is_file() else None
    if ends is None or height < 2:
        return transform
    step = (min(ends) - max(ends)) / (height - 1)
    return *transform[:4], step, max(ends) - step / 2


def _gaussian_ends(start: bytes) -> tuple[float, float] | None:
    """The latitudes of the first message's end rows. Octets are as in the WMO's Manual on Codes."""
    message = start[start.find(b"GRIB") :]
    if message[7:8] == b"\1":
        grid = message[8 + int.from_bytes(message[8:11]) :]
        is_gaussian = message[15] & 0x80 and grid[5:6] == b"\4"
        return (_signed(grid[10:13]) / 1e3, _signed(grid[17:20]) / 1e3) if is_gaussian else None
    grid = message[16:]
    while grid[4:5] in (b"\1", b"\2"):  # The sections before the grid's.
        grid = grid[max(5, int.from_bytes(grid[:4])) :]
    is_gaussian = grid[4:5] == b"\3" and int.from_bytes(grid[12:14]) == 40
    return (_signed(grid[46:50]) / 1e6, _signed(grid[55:59]) / 1e6) if is_gaussian else None


def _signed(octets: bytes) -> int:
    """A number whose first bit is its sign."""
    sign, size = divmod(int.from_bytes(octets), 2 ** (8 * len(octets) - 1))
    return -size if sign else size
