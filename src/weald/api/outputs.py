"""What every run checks before it works, and says after it has written."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from weald.data.rasters.handles import close_all
from weald.errors import WealdError, WealdWarning
from weald.files import check_name, check_outputs, check_replaceable, claiming
from weald.sources import split_source


@contextmanager
def writing_to(outputs: Sequence[Any], inputs: Iterable[Any], overwrite: bool) -> Iterator[None]:
    """Hold outputs for this run, unless they exist, are inputs or cannot be written."""
    paths = [split_source(output)[0] for output in outputs]
    for output, path in zip(outputs, paths, strict=True):
        check_name(path)
        folder = next(filter(os.path.exists, path.absolute().parents), None)
        if folder is None:
            raise WealdError(
                f"Cannot write {output}: there is no drive or share {path.drive}. Connect it, or "
                "choose another folder."
            )
        if not folder.is_dir():
            raise WealdError(f"Cannot write {output}: {folder} is a file. Choose another folder.")
        if not os.access(folder, os.W_OK):
            raise WealdError(
                f"Cannot write {output}: {folder} is read-only. Choose another folder."
            )
    with ExitStack() as claims:
        for output in outputs:
            claims.enter_context(claiming(output))
        check_outputs(outputs, inputs, overwrite)
        if any(path.exists() for path in paths):
            close_all()  # A GeoPackage that gains a layer may hold one of the rasters.
        check_replaceable(paths)
        yield


def renaming_notes(renamed: Mapping[str, str]) -> list[str]:
    changes = ", ".join(f"{old!r} as {new!r}" for old, new in renamed.items())
    return [f"Output columns take the names of some input columns. Kept {changes}."] * bool(renamed)


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, WealdWarning, stacklevel=4)
