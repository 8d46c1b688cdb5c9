"""List and unpack zips and tars. They are read from a copy, since unpacking verifies checksums."""

import lzma
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, NamedTuple

from weald.errors import WealdError
from weald.files import scratch_folder
from weald.sources import is_tar

ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)
_NOT_DATA = re.compile(r"(?i)__MACOSX|(^|/)(\.|(readme|licen[cs]e)[^/]*\.txt$)|\.(zip|shz)$")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_IS_WINDOWS = os.name == "nt"
_UNFIT_FOR_WINDOWS = re.compile(r'[<>:"|?*\0-\x1f]|[. ]$')


class _Entry(NamedTuple):
    """A member of an archive that is no folder."""

    place: PurePath
    size: int
    open: Callable[[], Any] | None  # None for a link or a device, which is never unpacked.


def members(path: Path) -> list[PurePath]:
    """The files in an archive that may hold data. A geodatabase's folder counts as one."""
    files = files_in(path)
    found = {file.parent if file.parent.suffix.lower() == ".gdb" else file for file in files}
    return sorted(each for each in found if not _NOT_DATA.search(str(each)))


@contextmanager
def extracted(path: Path, wanted: list[PurePath], label: str) -> Iterator[list[Path]]:
    """Copies of these members of an archive, each with its sidecars beside it."""
    stems = {member.with_suffix("") for member in wanted}
    with scratch_folder() as folder:
        unpack(path, lambda at: at.parent in wanted or at.with_suffix("") in stems, folder, label)
        yield [folder / member for member in wanted]


def files_in(path: Path) -> list[PurePath]:
    """The place where each of an archive's files is unpacked."""
    with _entries(path) as entries:
        return [entry.place for entry in entries]


def unpack(path: Path, is_wanted: Callable[[PurePath], bool], folder: Path, label: object) -> None:
    """Copy the content of an archive's wanted files into a folder."""
    remedy = "Unpack it yourself, and name the file to read."
    with _entries(path) as entries:
        entries = [entry for entry in entries if is_wanted(entry.place)]
        if sum(entry.size for entry in entries) > shutil.disk_usage(folder).free:
            where = tempfile.gettempdir()
            raise WealdError(f"There is no room to unpack {label} in {where}. {remedy}")
        for place, _, open_entry in entries:
            if open_entry is None:
                raise WealdError(f"{place} in {label} is a link, and no file. {remedy}")
            try:
                (folder / place).parent.mkdir(parents=True, exist_ok=True)
                with open_entry() as source, (folder / place).open("wb") as target:
                    shutil.copyfileobj(source, target)
            except (OSError, RuntimeError) as error:  # Also a password, or an unknown method.
                reason = getattr(error, "strerror", None) or "it is encrypted, or packed oddly"
                raise WealdError(f"Cannot unpack {place} of {label}: {reason}. {remedy}") from error


@contextmanager
def _entries(path: Path) -> Iterator[list[_Entry]]:
    if not is_tar(path):
        with zipfile.ZipFile(path) as zipped:
            yield [
                _Entry(_place_of(each.filename), each.file_size, partial(zipped.open, each))
                for each in zipped.infolist()
                if not each.filename.endswith(("/", "\\"))  # PowerShell's folders end so.
            ]
        return
    with tarfile.open(path, encoding="utf-8") as tar:
        found = [each for each in tar.getmembers() if not each.isdir()]
        _check_end(tar)
        yield [
            _Entry(
                _place_of(each.name),
                each.size,
                partial(tar.extractfile, each) if each.isfile() else None,
            )
            for each in found
        ]


def _check_end(tar: Any) -> None:
    """Refuse a tar that is cut short, as Python takes a missing or damaged header for the end."""
    tar.fileobj.seek(tar.offset)
    if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("it is cut short or damaged")
    while tar.fileobj.read(2**20):  # A compressed one has its checksum last.
        pass


def _place_of(name: str) -> PurePath:
    """Where a member is unpacked, which is never outside its folder."""
    name = _NOT_UTF8.sub(lambda byte: chr(ord(byte[0]) & 0xFF), name)  # They are read as Latin-1.
    parts = [part for part in re.split(r"[/\\]", name) if part not in (".", "..")]
    return PurePosixPath(*(_UNFIT_FOR_WINDOWS.sub("_", p) if _IS_WINDOWS else p for p in parts))
