"""What GDAL and pyogrio must be told before they are handed a file."""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import pyogrio
from pyogrio.util import vsi_path

from weald.errors import WealdError
from weald.files import scratch_folder

_READING = {
    # A file can point at a URL, as its CRS for one. With a proxy of no known kind, nothing is sent.
    "GDAL_HTTP_PROXY": "offline://offline",
    "GDAL_HTTPS_PROXY": "offline://offline",
    "GML_DOWNLOAD_SCHEMA": "NO",
    # FlatGeobuf's own Arrow reader garbles null geometries.
    "OGR_FLATGEOBUF_STREAM_BASE_IMPL": "YES",
}
# GDAL knows these formats by their content, and follows their pointers as it opens them.
_POINTING = {
    "an OGR VRT": rb"<OGRVRTDataSource",
    "a GDAL pipeline": rb"gdal_streamed_alg",
    "the description of a web service": rb"<(OGRWFSDataSource|(wfs:)?WFS_Capabilities)",
    "a PDS label": rb"(PDS|ODL)_VERSION_ID|://pds\.nasa\.gov/pds4/",
}
_MAPINFO_LINKS = rb'(?i)create\s+view|IsSeamless"\s*=\s*"TRUE'
_LINKED_TABLES = r"(?is)\bUSING\W+Virtual(Shape|Dbf|Text|XL|GeoJSON|OGR|Postgres)"


def refuse_pointers(path: Path, source: str) -> None:
    """Refuse a file that is only a pointer to others, or to a host, whatever it is called."""
    with path.open("rb") as stream:
        head = stream.read(2**16)
    found = [kind for kind, sign in _POINTING.items() if re.search(sign, head)]
    if path.suffix.lower() == ".moaw":
        found.append("the description of a web service")
    if path.suffix.lower() == ".tab" and re.search(_MAPINFO_LINKS, path.read_bytes()):
        found.append("a MapInfo view or seamless table")
    if head.startswith(b"SQLite format 3") and re.search(_LINKED_TABLES, _definitions(path)):
        found.append("a database with linked tables")
    if found:
        raise WealdError(
            f"{source} is {found[0]}, which can point at other files or hosts, so it is not read. "
            "Name the data itself, or export it as a .gpkg file."
        )


def _definitions(database: Path) -> str:
    # `as_uri` would make a host of the server in \\server\share, which SQLite refuses.
    address = f"file:{quote(os.fsencode(database))}?immutable=1"
    # Where this fails, GDAL will say what is wrong.
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as connection:
        return "\n".join(
            sql or "" for (sql,) in connection.execute("SELECT sql FROM sqlite_master")
        )
    return ""


@contextmanager
def reading_settings() -> Iterator[None]:
    before = {name: pyogrio.get_gdal_config_option(name) for name in _READING}
    pyogrio.set_gdal_config_options(_READING)
    try:
        yield
    finally:
        pyogrio.set_gdal_config_options(before)


@contextmanager
def readable_path(path: Path) -> Iterator[Path]:
    """As `gdal_path`. GML is read from a copy, as GDAL would leave a .gfs file beside it."""
    with ExitStack() as stack:
        if path.suffix.lower() in (".gml", ".xml"):
            folder = stack.enter_context(scratch_folder())
            for file in filter(Path.exists, map(path.with_suffix, (path.suffix, ".xsd", ".gfs"))):
                shutil.copy2(file, folder)
            path = folder / path.name
        yield stack.enter_context(gdal_path(path))


@contextmanager
def gdal_path(path: Path) -> Iterator[Path]:
    """`path`, or a link to it where pyogrio would take it for a URL and cut it at `!` or `;`."""
    if vsi_path(path) == str(path):
        yield path
        return
    if "!" in path.name or ";" in path.name:
        raise WealdError(f"The name of a vector file cannot hold ! or ;. Rename {path.name}.")
    if os.name == "nt":  # Making a link takes a privilege. Only a share's paths come here.
        raise WealdError(f"The folder of a vector file cannot hold ! or ;. Rename {path.parent}.")
    with scratch_folder() as folder:
        link = folder / "folder"
        link.symlink_to(path.parent)
        yield link / path.name
