"""Outputs that appear whole or not at all, from one run at a time, never over an input."""

import atexit
import hashlib
import os
import re
import secrets
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from weald.errors import WealdError
from weald.sources import PARQUET, is_path, is_url, split_source

_SHAPEFILE_PARTS = [".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qpj"]
_RASTER_NOTES = [".aux.xml", ".ovr", ".msk"]
_RESERVED_ON_WINDOWS = re.compile(r'(?i)[<>:"|?*\0-\x1f]| $|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)')
_SHARING_VIOLATION = 32


def sidecars(path: Path) -> list[Path]:
    """The existing files that belong to `path`, such as a shapefile's `.dbf`."""
    if path.suffix.lower() == ".shp":
        stem, endings = path.stem, _SHAPEFILE_PARTS
    else:
        stem, endings = path.name, _RASTER_NOTES
    names = (stem + spelling for ending in endings for spelling in (ending, ending.upper()))
    return [path.with_name(name) for name in names if path.with_name(name).exists()]


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A folder that goes with the block: hidden in `parent`, or among the temporary files.

    `tempfile`'s will not do on Windows. It tries for hours in a read-only parent, files that move
    out of it stay closed to other users, and a file that is still open makes its removal raise.
    """
    name = f"weald-{secrets.token_hex(6)}"
    folder = parent / f".{name}" if parent else Path(tempfile.gettempdir(), name)
    folder.mkdir(0o777 if parent and os.name == "nt" else 0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():  # An error's traceback may keep a file open.
            atexit.register(shutil.rmtree, folder, ignore_errors=True)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the target's name, and move it into place on success.

    The path lies in a hidden folder beside the target. Sidecars written next to it move too, and
    those of the replaced file are dropped. On any failure the old files stay as they were.
    """
    check_name(Path(path))
    target = Path(path).expanduser().resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(target.parent) as folder:
            draft = folder / "new" / target.name
            draft.parent.mkdir()
            yield draft
            check_replaceable([target])
            _publish(draft, target, aside=folder)
    except OSError as error:
        raise _unwritable(path, error) from error


@contextmanager
def claiming(output: Any) -> Iterator[None]:
    """Keep other runs from writing to this file, or to any of its layers, until the block ends.

    The operating system holds the lock, so that of a killed run blocks no other.
    """
    from filelock import FileLock, Timeout

    path, _ = split_source(output)
    target = path.resolve()
    key = hashlib.sha256(os.fsencode(target.name.casefold())).hexdigest()[:16]
    marker = target.with_name(f".weald-{key}.lock")
    with ExitStack() as stack:
        for folder in reversed([each for each in target.parents if not each.exists()]):
            stack.callback(_tidy, folder.rmdir)  # It stays once anything is written to it.
        try:
            stack.enter_context(FileLock(marker, timeout=0))
        except Timeout:
            raise WealdError(
                f"Another run is writing {path}. Wait for it to end, or choose another name."
            ) from None
        except OSError as error:
            raise _unwritable(path, error) from error
        # Removed while it is held, it can be no other run's. Windows removes it on release.
        stack.callback(_tidy, marker.unlink)
        yield


def check_name(path: PurePath) -> None:
    """Windows takes some names for a device, and what follows a colon for a hidden stream."""
    parts = path.parts[bool(path.anchor) :] if isinstance(path, PureWindowsPath) else ()
    for part in filter(_RESERVED_ON_WINDOWS.search, parts):
        raise WealdError(
            f"Cannot write {path}: Windows does not allow the name {part!r}. Choose one without "
            '< > : " | ? * or a final space, and not that of a device, such as CON or NUL.'
        )


def check_replaceable(paths: Iterable[Path]) -> None:
    """Windows replaces no file that is open or read-only. Ask before replacing any of several."""
    for file in (each for path in paths for each in (path, *sidecars(path)) if each.is_file()):
        if os.name == "nt" and not os.access(file, os.W_OK):
            raise WealdError(f"{file} is read-only. Make it writable, or choose another name.")
        try:
            file.rename(file)  # This changes nothing, and is refused just as a real move would be.
        except OSError as error:
            if getattr(error, "winerror", None) == _SHARING_VIOLATION:
                raise open_elsewhere(file) from error


def open_elsewhere(path: Path) -> WealdError:
    return WealdError(
        f"{path} is open in another program, such as a GIS or Excel. Close it there, or choose "
        "another name."
    )


def _tidy(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()


def _unwritable(path: str | os.PathLike[str], error: OSError) -> WealdError:
    return WealdError(
        f"Cannot write {path}: {error.strerror or error}. Check that the disk has room, that "
        "the folder is writable and that no other program has the file open."
    )


def _publish(draft: Path, target: Path, aside: Path) -> None:
    drafts = [*sidecars(draft), draft]
    for file in drafts:
        with file.open("rb+") as stream:
            os.fsync(stream.fileno())
    if target.is_file():
        shutil.copymode(target, draft)
    # Several files cannot be swapped in one step. With the main file first out and last in, no
    # reader ever finds it among parts of the other version.
    old = [target] if len(drafts) > 1 and target.is_file() else []
    moves = [(file, aside / f"old-{file.name}") for file in old + sidecars(target)]
    moves += [(file, target.with_name(file.name)) for file in drafts]
    done: list[tuple[Path, Path]] = []
    try:
        for source, destination in moves:
            if source.exists():  # Two spellings are one file where letter case is ignored.
                source.replace(destination)
                done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            destination.replace(source)
        raise


def check_outputs(outputs: Iterable[Any], inputs: Iterable[Any], overwrite: bool) -> None:
    """Refuse an output that is an input, or that exists unless `overwrite` is set.

    Both may be `PATH::PART`; inputs that are not paths are ignored. A new layer may be added to an
    existing GeoPackage, since that replaces nothing.
    """
    sources = [split_source(source) for source in inputs if is_path(source) and not is_url(source)]
    for output in outputs:
        path, layer = split_source(output)
        if path.is_dir():
            raise WealdError(f"The output {path} is a folder. Give the name of a file.")
        if layer is not None and _lacks_layer(path, layer):
            continue
        for source, part in sources:
            if _share_a_file(path, source) and not _are_two_layers(path, layer, part):
                raise WealdError(
                    f"The output {output} would replace the input {source}. Choose another name."
                )
        existing = [path, *sidecars(path)] if path.suffix.lower() == ".shp" else [path]
        if not overwrite and (taken := [file for file in existing if file.exists()]):
            raise WealdError(
                f"{output if path.exists() else taken[0]} already exists. "
                "Use --overwrite to replace it, or choose another name."
            )


def _share_a_file(first: Path, second: Path) -> bool:
    if not (first.exists() or first.suffix.lower() == ".shp"):  # A mosaic has thousands of inputs.
        return False
    if second.is_dir() and first.suffix.lower() in (*PARQUET, ".shp"):  # One of a folder's parts.
        return first.exists() and first.resolve().is_relative_to(second.resolve())
    ours, theirs = (
        [file for file in (path, *sidecars(path)) if file.exists()]
        for path in (first.resolve(), second.resolve())
    )
    return any(one.samefile(other) for one in ours for other in theirs)


def _are_two_layers(path: Path, first: str | None, second: str | None) -> bool:
    if path.suffix.lower() != ".gpkg" or first is None or second is None:
        return False
    return first.strip().lower() != second.strip().lower()


def _lacks_layer(path: Path, layer: str) -> bool:
    if path.suffix.lower() != ".gpkg" or not path.is_file():
        return False
    try:
        with closing(sqlite3.connect(path)) as package:
            query = "SELECT 1 FROM sqlite_master WHERE name = ? COLLATE NOCASE"
            return package.execute(query, [layer]).fetchone() is None
    except sqlite3.Error:
        return False
