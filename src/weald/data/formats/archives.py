"""List and unpack zips. They are read from a copy, since unpacking verifies checksums."""

import lzma
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath

from weald.errors import WealdError
from weald.files import scratch_folder

ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
_NOT_DATA = re.compile(r"(?i)__MACOSX|(^|/)(\.|(readme|licen[cs]e)[^/]*\.txt$)|\.(zip|shz)$")
_IS_WINDOWS = os.name == "nt"
_UNFIT_FOR_WINDOWS = re.compile(r'[<>:"|?*\0-\x1f]|[. ]$')


def members(path: Path) -> list[PurePath]:
    """The files in a zip that may hold data. A geodatabase's folder counts as one."""
    with zipfile.ZipFile(path) as archive:
        files = list(map(place_of, files_in(archive)))
    found = {file.parent if file.parent.suffix.lower() == ".gdb" else file for file in files}
    return sorted(each for each in found if not _NOT_DATA.search(str(each)))


@contextmanager
def extracted(path: Path, wanted: list[PurePath], label: str) -> Iterator[list[Path]]:
    """Copies of these members of a zip, each with its sidecars beside it."""
    stems = {member.with_suffix("") for member in wanted}
    with scratch_folder() as folder:
        with zipfile.ZipFile(path) as archive:
            files = [
                each
                for each in files_in(archive)
                if place_of(each).parent in wanted or place_of(each).with_suffix("") in stems
            ]
            unpack(archive, files, folder, label)
        yield [folder / member for member in wanted]


def unpack(
    archive: zipfile.ZipFile, files: list[zipfile.ZipInfo], folder: Path, label: object
) -> None:
    if sum(each.file_size for each in files) > shutil.disk_usage(folder).free:
        raise WealdError(
            f"There is no room to unpack {label} in {tempfile.gettempdir()}. "
            "Unzip it elsewhere, and name the file to read."
        )
    for each in files:
        each.filename = str(place_of(each))
    try:
        archive.extractall(folder, files)
    except RuntimeError as error:  # A password, or a method that Python lacks.
        raise WealdError(f"Cannot unpack {label}. Unzip it, and name the file to read.") from error


def files_in(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """A zip's members that are no folders, which Windows PowerShell ends with a backslash."""
    return [each for each in archive.infolist() if not each.filename.endswith(("/", "\\"))]


def place_of(member: zipfile.ZipInfo) -> PurePath:
    """Where a member is unpacked, which is never outside its folder."""
    parts = [part for part in re.split(r"[/\\]", member.filename) if part not in (".", "..")]
    return PurePosixPath(*(_UNFIT_FOR_WINDOWS.sub("_", p) if _IS_WINDOWS else p for p in parts))
