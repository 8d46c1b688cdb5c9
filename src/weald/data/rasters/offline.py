"""Keep GDAL from fetching an address that a file names, rather than the user."""

from functools import cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, parse

import rasterio

from weald.errors import WealdError
from weald.sources import file_start

NOWHERE = "offline://none"  # curl gives up on such an address before it opens a socket.
OPTIONS = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": NOWHERE,  # Drivers also call curl themselves.
    "GDAL_HTTPS_PROXY": NOWHERE,
}
_SERVICES = (
    *("DAAS", "EEDAI", "HTTP", "NGW", "OGCAPI", "PLMOSAIC", "PLSCENES"),
    *("STACIT", "STACTA", "WCS", "WMS", "WMTS"),
)
_SIGNS_OF_A_SERVICE = (b"<GDAL_WM", b"<WCS_GDAL", b"Capabilities", b"<TileMap")
_STORES = ("curl", "s3", "gs", "az", "adls", "oss", "swift", "hdfs", "webhdfs")
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@cache
def file_drivers() -> list[str]:
    """GDAL's drivers, less those that call a web service as soon as they open its description."""
    with rasterio.Env() as gdal:
        return [driver for driver in gdal.drivers() if driver not in _SERVICES]


def is_remote(name: str) -> bool:
    return any(f"{scheme}:/" in name.lower() for scheme in ("http", "https", "ftp")) or any(
        f"/vsi{store}{end}" in name for store in _STORES for end in "/_?"
    )


def from_a_network(label: object) -> WealdError:
    return WealdError(
        f"{label} reads its cells from a network. Use a local copy, or give --raster the address "
        "itself."
    )


def check_unopened(path: Path, seen: set[Path] | None = None) -> None:
    """Refuse remote sources, overviews or masks, which GDAL would open with any driver."""
    seen = set() if seen is None else seen
    for file in (path, *(Path(f"{path}.{end}") for end in ("ovr", "OVR", "msk", "MSK"))):
        start = _start(file)
        if start.startswith(_TIFF) or b"<" not in start or file.resolve() in seen:
            continue
        # The raster itself is opened without the services' drivers.
        if (seen or file != path) and any(sign in start for sign in _SIGNS_OF_A_SERVICE):
            raise from_a_network(file)
        if b"<VRTDataset" in start:
            seen.add(file.resolve())
            for name in _sources(file):
                if is_remote(name) or name.lstrip().startswith("<"):
                    raise from_a_network(path)
                for source in {file.parent / name, Path(name)}:
                    check_unopened(source, seen)


def check_opened(dataset: Any, label: str) -> None:
    """Refuse remote overviews that a tag or a sidecar names. Listing the files would open them."""
    if any(is_remote(name) or "<" in name for name in dataset.tags(ns="OVERVIEWS").values()):
        raise from_a_network(label)


def _start(file: Path) -> bytes:
    try:
        return file_start(file, 1024) if file.is_file() else b""
    except OSError:
        return b""


def _sources(vrt: Path) -> set[str]:
    try:
        elements = list(parse(vrt).iter())
    except ParseError:  # GDAL is more lenient, so look at the whole text.
        if is_remote(vrt.read_text(errors="replace")):
            raise from_a_network(vrt) from None
        return set()
    names = ("sourcefilename", "sourcedataset")
    return {each.text or "" for each in elements if each.tag.lower().endswith(names)}
