"""Open files. A GDAL handle serves one thread at a time, so idle ones wait in a pool."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

# The layers of a run may have thousands of files, and macOS lets a process open 256.
_MOST_OPEN = 96


@dataclass
class _Handle:
    dataset: Any


_opened: deque[weakref.ref[_Handle]] = deque()  # By all pools, the oldest first.


class Handles:
    """The pool of one file. A dataset closes when the last reference to it goes."""

    def __init__(self) -> None:
        self._idle: dict[int, list[_Handle]] = {}  # By process: a forked child needs its own.

    def __reduce__(self) -> tuple[Any, ...]:
        return Handles, ()

    @contextmanager
    def borrowed(self, open_another: Callable[[], Any]) -> Iterator[Any]:
        idle, dataset = self._idle.setdefault(os.getpid(), []), None
        with suppress(IndexError):
            while dataset is None:
                dataset = (handle := idle.pop()).dataset
        if dataset is None:
            _keep_at_most(min(_MOST_OPEN, _allowed_files() // 4) - 1)
            handle = _Handle(dataset := open_another())
            _opened.append(weakref.ref(handle))
        try:
            yield dataset
        except BaseException:
            dataset.close()  # The traceback would keep it open.
            raise
        idle.append(handle)

    def close(self) -> None:
        self._idle.clear()


def close_all() -> None:
    """Close the files of every pool, as Windows lets nobody replace one that is open.

    One that is being read closes afterwards, and any is opened again when it is needed.
    """
    _keep_at_most(0)


@contextmanager
def closing_rasters() -> Iterator[None]:
    """Close all files after a run, whose results or errors may go on referring to its rasters."""
    try:
        yield
    finally:
        close_all()


def _keep_at_most(count: int) -> None:
    with suppress(IndexError):  # Another thread may take the last.
        while len(_opened) > count:
            if oldest := _opened.popleft()():
                oldest.dataset = None


def _allowed_files() -> int:
    return max(os.sysconf("SC_OPEN_MAX"), 32) if hasattr(os, "sysconf") else 512
