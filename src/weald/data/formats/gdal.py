"""What GDAL and pyogrio must be told before they are handed a file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyogrio
from pyogrio.util import vsi_path

from weald.errors import WealdError

_READING = {
    # A file can point at a URL, as its CRS for one. With a proxy of no known kind, nothing is sent.
    "GDAL_HTTP_PROXY": "offline://offline",
    "GDAL_HTTPS_PROXY": "offline://offline",
    # FlatGeobuf's own Arrow reader garbles null geometries.
    "OGR_FLATGEOBUF_STREAM_BASE_IMPL": "YES",
}


@contextmanager
def reading_settings() -> Iterator[None]:
    before = {name: pyogrio.get_gdal_config_option(name) for name in _READING}
    pyogrio.set_gdal_config_options(_READING)
    try:
        yield
    finally:
        pyogrio.set_gdal_config_options(before)


@contextmanager
def gdal_path(path: Path) -> Iterator[Path]:
    """`path`, or a link to it where pyogrio would take it for a URL and cut it at `!` or `;`."""
    if path.suffix.lower() == ".zip" or vsi_path(path) == str(path):
        yield path
        return
    if "!" in path.name or ";" in path.name:
        raise WealdError(f"The name of a vector file cannot hold ! or ;. Rename {path.name}.")
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "folder")
        link.symlink_to(path.parent)
        yield link / path.name
