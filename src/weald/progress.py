"""Long steps announce themselves here; whoever shows progress listens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

Advance = Callable[[int], None]
Listener = Callable[[str, int | None], AbstractContextManager[Advance]]

COMPILING, COMPILING_ONCE = "Compiling", "Compiling (first run only)"
"""The labels of the steps that even a quiet log announces."""

_listeners: list[Listener] = []


class Cancelled(KeyboardInterrupt):
    """The listener has called the run off."""


def step(label: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Open a step of `total` units. Any thread may call the result with the units it finished."""
    return _listeners[-1](label, total) if _listeners else nullcontext(lambda done: None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send every step opened in this block, on any thread, to `listener`."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
