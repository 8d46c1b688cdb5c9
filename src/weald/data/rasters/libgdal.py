"""The few functions of GDAL's C API that reading an address needs, and that rasterio lacks."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_int, c_void_p
from ctypes.util import find_library
from functools import cache
from itertools import takewhile
from pathlib import Path

import rasterio._base

_Handler = ctypes.CFUNCTYPE(None, c_int, c_int, c_char_p)
_AS_RASTER = 2


@cache
def _gdal() -> ctypes.CDLL:
    """The copy of GDAL that rasterio uses. Only Windows cannot reach it through the extension."""
    extension = Path(rasterio._base.__file__)
    gdal = ctypes.CDLL(str(extension))
    if not hasattr(gdal, "GDALOpenEx"):
        bundled = extension.parents[1].glob("rasterio.libs/gdal*.dll")
        gdal = ctypes.CDLL(str(next(bundled, None) or find_library("gdal")))
    gdal.VSIGetFileMetadata.restype = POINTER(c_char_p)
    gdal.VSIGetLastErrorMsg.restype = c_char_p
    gdal.GDALOpenEx.restype = gdal.GDALGetRasterBand.restype = c_void_p
    return gdal


def reply_headers(name: str) -> dict[str, str]:
    """Ask the server about a file now. The names are in lower case, and a refusal is an error."""
    gdal = _gdal()
    gdal.VSIErrorReset()
    lines = gdal.VSIGetFileMetadata(name.encode(), b"HEADERS", None)
    pairs = [line.decode("latin-1").partition("=") for line in takewhile(bool, lines or ())]
    gdal.CSLDestroy(lines)
    if not pairs:
        raise ConnectionError(gdal.VSIGetLastErrorMsg().decode(errors="replace") or "no reply")
    return {key.lower(): value for key, _, value in pairs}


def forget(name: str) -> None:
    """Drop what GDAL has cached of a remote file: its bytes, its size, or that it was refused."""
    _gdal().VSICurlPartialClearCache(name.encode())


def fetch_directories(name: str, drivers: Sequence[str]) -> None:
    """Cache a file's scattered headers. rasterio would hold the GIL while it waited for them."""
    gdal, allowed = _gdal(), (c_char_p * (len(drivers) + 1))(*map(str.encode, drivers))
    if dataset := c_void_p(gdal.GDALOpenEx(name.encode(), _AS_RASTER, allowed, None, None)):
        if band := c_void_p(gdal.GDALGetRasterBand(dataset, 1)):
            gdal.GDALGetMaskFlags(band)
        gdal.GDALClose(dataset)


@contextmanager
def overheard() -> Iterator[list[str]]:
    """Collect GDAL's messages on this thread, which it would otherwise print or log."""
    heard: list[str] = []
    handler = _Handler(lambda _, __, text: heard.append(text.decode(errors="replace")))
    _gdal().CPLPushErrorHandler(handler)
    try:
        yield heard
    finally:
        _gdal().CPLPopErrorHandler()
