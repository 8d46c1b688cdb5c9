"""Open whatever a user calls a raster, and bound the memory that reading it takes."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rasterio.env import get_gdal_config, set_gdal_config

from weald.data.rasters.files import FileRaster, open_file
from weald.data.rasters.patterns import is_pattern
from weald.data.rasters.raster import USUAL_RULES, Raster, ReadingRules
from weald.errors import WealdError
from weald.sources import Address, existing_raster, is_path, is_url

_cache_lock = threading.Lock()
_cache_sizes: list[int] = []  # The process's own setting, and each request now in force.


def open_raster(source: Any, part: str | None = None, rules: ReadingRules = USUAL_RULES) -> Raster:
    """Open a path, a pattern, an address or an xarray object. `part` picks a band or a variable."""
    if is_url(source) or isinstance(source, Address):
        from weald.data.rasters.remote import RemoteRaster

        return RemoteRaster(Address.of(source) if is_url(source) else source, part, rules)
    if not is_path(source):
        from weald.data.rasters.arrays import ArrayRaster

        raster = ArrayRaster(source, part, rules)
        file = source.encoding.get("source", "") if "rasterio_dtype" in source.encoding else ""
        if hasattr(source, "dtype") and len(raster.bands) == 1 and Path(file).is_file():
            with suppress(WealdError):  # rioxarray leaves the file's class table unread.
                stored = FileRaster(Path(file), None, USUAL_RULES)
                if [each.dtype for each in stored.codings] == [source.dtype]:
                    raster.facts = stored.facts
        return raster
    path, own_part = existing_raster(source)
    if is_pattern(path):
        from weald.data.rasters.assembling import open_pattern

        if rules.gdal_only and path.exists():
            with suppress(WealdError):  # GDAL reads some folders and zips as one raster.
                return FileRaster(path, part or own_part, rules)
        return open_pattern(path, part or own_part, rules)
    return open_file(path, part or own_part, rules)


@contextmanager
def small_cache(size: int = 32 * 2**20) -> Iterator[None]:
    """Hold GDAL's block cache, by default 5% of memory, to the least size that any thread asks."""
    if "GDAL_CACHEMAX" in os.environ:
        yield
        return
    with _cache_lock:
        if not _cache_sizes:
            _cache_sizes.append(get_gdal_config("GDAL_CACHEMAX"))
        _cache_sizes.append(size)
        set_gdal_config("GDAL_CACHEMAX", min(_cache_sizes))
    try:
        yield
    finally:
        with _cache_lock:
            _cache_sizes.remove(size)
            set_gdal_config("GDAL_CACHEMAX", min(_cache_sizes))
            if len(_cache_sizes) == 1:
                _cache_sizes.clear()
