"""Read a raster at an address that the user gave, by ranges of bytes."""

import re
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import rasterio

from weald.data.rasters import libgdal, offline
from weald.data.rasters.aside import Result, run_aside
from weald.data.rasters.connection import Connection, Replaced
from weald.data.rasters.files import ONE_THREAD, FileRaster, gdal_reason
from weald.data.rasters.raster import Band, ReadingRules, Window
from weald.errors import WealdError
from weald.sources import Address

_DRIVERS = ["GTiff", "JP2OpenJPEG"]  # Unlike a VRT, these hold their own cells.
_PAUSES = 0.25, 0.5, 1, 2  # In seconds, before each further attempt.
_SECONDS_OF_RETRYING = 60
# GDAL carries on without a tag or a mask that it could not fetch, and only says so.
_UNREAD = re.compile("IO error|Can ?not read|Failed to read|Read error|Stream too short")
_FINAL_STATUS = re.compile(r"HTTP response code.*: 4(?!08|29)\d\d")
_begun: set[uuid.UUID] = set()  # The rasters that this process has read from.


class RemoteRaster(FileRaster):
    """A GeoTIFF or JPEG 2000 file on a web server or in S3."""

    def __init__(self, address: Address, part: str | None, rules: ReadingRules) -> None:
        self._connection, self._id = Connection(address.url), uuid.uuid4()
        self._name, self.label, self._is_loading = self._connection.name, str(address), True
        self._persist(partial(self._load, str(address), part or address.part, rules))
        self._is_loading = False

    def _read_stored(self, window: Window, bands: Sequence[int]) -> list[Band]:
        read = partial(super()._read_stored, window, bands)
        return read() if self._is_loading else self._persist(read)

    def _persist(self, work: Callable[[], Result]) -> Result:
        """Do some reading, and try again after a failure that may pass."""
        pauses, deadline = list(_PAUSES), None
        while True:
            try:
                return run_aside(partial(self._attempt, work))
            except ConnectionError as error:
                reason = self._connection.without_secrets(str(error))
            except Replaced:
                reason = "HTTP response code: 412"  # As a server that compares versions says it.
            deadline = deadline or time.monotonic() + _SECONDS_OF_RETRYING
            if not pauses or _FINAL_STATUS.match(reason) or time.monotonic() > deadline:
                raise _unreadable(self.label, reason)
            run_aside(partial(time.sleep, pauses.pop(0)))

    def _attempt(self, work: Callable[[], Result]) -> Result:
        connection = self._connection
        connection.open()
        if self._id not in _begun:  # The file may have changed since an earlier run.
            connection.forget()
            _begun.add(self._id)
        try:
            result = work()
        except ConnectionError as error:
            self.release()
            connection.forget()  # It may have cached half a reply.
            if refusal := connection.refusal():
                raise ConnectionError(refusal) from error
            connection.check_unchanged()
            raise
        connection.check_unchanged()
        return result

    @contextmanager
    def _handle(self) -> Iterator[Any]:
        with super()._handle() as dataset, _missing_nothing():
            yield dataset

    def _options(self) -> dict[str, str]:
        return self._connection.options | ONE_THREAD

    def _open(self) -> Any:
        with _missing_nothing():
            libgdal.fetch_directories(self._connection.name, _DRIVERS)
        with _missing_nothing():
            return _QuietDataset(self._name, driver=_DRIVERS, sharing=False)

    def _local_files(self, dataset: Any, depth: int = 0) -> tuple[Path, ...]:
        if dataset.tags(ns="OVERVIEWS"):
            raise offline.from_a_network(self.label)
        return ()

    def _failure(self, error: Exception) -> Exception:
        return ConnectionError(gdal_reason(error))


class _QuietDataset(rasterio.DatasetReader):
    """A dataset that closes in silence. With CPL_DEBUG, GDAL would print its whole address."""

    def __del__(self) -> None:
        if not sys.is_finalizing():
            with libgdal.overheard():
                self.stop()


@contextmanager
def _missing_nothing() -> Iterator[None]:
    with libgdal.overheard() as heard:
        yield
    for message in filter(_UNREAD.search, heard):
        raise ConnectionError(message)


def _unreadable(label: str, reason: str) -> WealdError:
    if _FINAL_STATUS.match(reason) and reason.endswith("412"):
        return WealdError(
            f"{label} was replaced on its server while it was being read. Run this again, or "
            "download the file first."
        )
    return WealdError(
        f"Cannot read {label}: {reason}. Check the address and your access to it. It must be a "
        "GeoTIFF or JPEG 2000 file, on a server that sends ranges."
    )
