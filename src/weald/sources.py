"""What users call their inputs: paths, patterns, addresses, parts of files, and tables."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Self
from urllib.parse import unquote

from weald.errors import WealdError

FilePath = str | os.PathLike[str]

PACKED = (".gz", ".zip", ".zst", ".bz2", ".xz")
PARQUET = (".parquet", ".geoparquet", ".pq", ".parq")
_WILDCARD = re.compile(r"[*?]|\[.+\]")
_TAR = re.compile(r"(?i)\.(tar(\.(gz|bz2|xz))?|tgz)$")


@dataclass(frozen=True)
class Address:
    """A URL that the user gave in this run. As text it has no password and no query."""

    url: str = field(repr=False)
    part: str | None = None

    @classmethod
    def of(cls, text: str) -> Self:
        named = re.fullmatch(r"(\w+://[^/]*/.*?)::([^/&=]+)", text)
        return cls(named[1], named[2]) if named else cls(text)

    def __str__(self) -> str:
        return re.sub(r"(?<=://)[^/]*@", "", re.split("[?#]", self.url)[0], count=1)


def is_url(source: Any) -> bool:
    return isinstance(source, str) and bool(re.match(r"(?i)(https?|s3)://", source))


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def split_source(source: FilePath) -> tuple[Path, str | None]:
    """Split `PATH::PART` into the path and the layer, sheet or band that it names."""
    text = os.fspath(source)
    path, separator, part = text.rpartition("::")
    if not separator or os.path.lexists(text):
        return Path(text).expanduser(), None
    file, variable = split_source(path)  # As in climate.nc::tas::7
    return file, "::".join(filter(None, [variable, part])) or None


def split_pattern(pattern: Path) -> tuple[Path, tuple[str, ...]]:
    """The longest start of a path that exists, where a bracket is no wildcard, and the rest."""
    root = next((each for each in (pattern, *pattern.parents) if os.path.exists(each)), pattern)  # noqa: PTH110
    return root, pattern.parts[len(root.parts) :]


def may_match(pattern: Path) -> bool:
    """Whether the path exists, or goes on from one that does with a wildcard or an archive."""
    root, rest = split_pattern(pattern)
    if not rest:
        return os.path.exists(root)  # noqa: PTH110 - unlike Path.exists, it never raises
    return is_archive(root) or bool(root.is_dir() and _WILDCARD.search(rest[0]))


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def is_tar(path: Path) -> bool:
    return bool(_TAR.search(path.name)) and path.is_file()


def is_archive(path: Path) -> bool:
    return is_zip(path) or is_tar(path)


def check_utf8(path: Path) -> Path:
    """Return a raster's path, or refuse it if it is in bytes that GDAL cannot be given."""
    shown = os.fsencode(path.absolute()).decode(errors="backslashreplace")
    if re.search("[\ud800-\udfff]", str(path.absolute())):
        raise WealdError(f"The name of {shown} is not in UTF-8. Rename the file or its folder.")
    return path


def file_start(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def is_cube(path: Path) -> bool:
    """Whether this is a NetCDF file or a Zarr store. Other HDF5 files are left to GDAL."""
    try:
        if path.is_dir():
            return any((path / name).exists() for name in ("zarr.json", ".zgroup"))
        if not path.is_file():  # Reading a pipe would use it up.
            return False
        start = file_start(path, 4)
    except OSError:
        return False
    is_hdf5 = start == b"\x89HDF" and path.suffix.lower() in (".nc", ".nc4", ".cdf", ".grd")
    return is_hdf5 or start in (b"CDF\x01", b"CDF\x02", b"CDF\x05")


def is_collection(data: Any) -> bool:
    """Whether this is a Dask DataFrame, Series or Array. It does not import Dask."""
    return type(data).__module__.startswith("dask")


def source_name(source: Any) -> str:
    """The default name of an input's variable: its file's stem, or a pattern's folder."""
    if is_url(source) or isinstance(source, Address):
        address = Address.of(source) if is_url(source) else source
        return PurePosixPath(unquote(str(address))).stem
    if not is_path(source):
        return "data"
    path, _ = split_source(source)
    root, rest = split_pattern(path)
    if wild := [at for at, part in enumerate(rest) if _WILDCARD.search(part)]:
        path = root.joinpath(*rest[: wild[0]]) if may_match(path) else path
    if path.name in ("", ".."):
        path = path.resolve()
    inner = Path(path.stem)
    is_packed_file = path.suffix.lower() in PACKED and inner.suffix[1:].isalpha()
    return inner.stem if is_packed_file else path.stem


def describe_source(source: Any) -> str:
    """How a message refers to an input."""
    return os.fspath(source) if is_path(source) else "the table"


def existing_source(source: FilePath) -> tuple[Path, str | None]:
    """The path and the part of an input, which must exist on this computer."""
    if is_url(source):
        raise WealdError(
            f"{Address.of(str(source))} is an address, and only --raster and --like read one. "
            "Download the file."
        )
    path, part = split_source(source)
    if not os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, it never raises
        raise WealdError(f"There is no file {path}. Check the name and the folder.")
    return path, part


def existing_raster(source: FilePath) -> tuple[Path, str | None]:
    """The path and the part of a raster that exists. It may be a glob, or lie in an archive."""
    path, part = split_source(source)
    return (check_utf8(path), part) if may_match(path) else existing_source(source)
