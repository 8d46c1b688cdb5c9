"""The project's Numba decorators, with a disk cache that notices every kernel source."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, config, event
from numba.core.types import unliteral

from weald import progress

Function = TypeVar("Function", bound=Callable[..., Any])

_ENGINE = Path(__file__).parent
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and keep the machine code on disk."""
    return _cached(numba.njit(**_OPTIONS)(function))


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so is spared reference counting."""
    return _cached(numba.njit(**_OPTIONS, _nrt=False)(function))


def inline(function: Function) -> Function:
    """A helper that allocates nothing and is compiled into its callers. Python cannot call it."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True}
    dispatcher: Any = numba.njit(**_OPTIONS, **options)(function)
    # Numba would compile the helper again for every constant that it is called with.
    find_template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: find_template(tuple(map(unliteral, args)), kws)
    return cast(Function, dispatcher)


def _cached(dispatcher: Any) -> Any:
    with suppress(RuntimeError):  # No folder is writable: compile in memory.
        dispatcher._cache = _SourcesCache(dispatcher.py_func)
    return dispatcher


@cache
def _engine_digest() -> str:
    digest = hashlib.sha256()
    for source in sorted(_ENGINE.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


class _SourcesCache(caching.FunctionCache):
    """Numba's cache sees only a kernel's own file, not its helpers or the compiler's options."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _FilePerSignature(
            self._cache_path,
            self._impl.filename_base + ("-checked" if config.BOUNDSCHECK else ""),
            (self._impl.locator.get_source_stamp(), _engine_digest()),
        )

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs a later compilation, not this run.
            super().save_overload(sig, data)


class _FilePerSignature(caching.IndexDataCacheFile):
    """Numba numbers its data files, so two processes compiling at once can swap their code."""

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._file_for(key), (self._stamp(), self._dump(data)))

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            stamp, data = self._load_data(self._file_for(key))
            if stamp == self._stamp():
                return pickle.loads(data)
        return None

    def _stamp(self) -> tuple[Any, ...]:
        return self._version, self._source_stamp

    def _file_for(self, key: Any) -> str:
        digest = hashlib.sha256(repr(key[:2]).encode()).hexdigest()[:16]
        return Path(self._index_name).with_suffix(f".{digest}.nbc").name


class _CompileNotice(event.Listener):
    """Tells the progress display while one of weald's kernels is compiling."""

    def __init__(self) -> None:
        self._steps: dict[int, Any] = {}

    def on_start(self, compiling: Any) -> None:
        dispatcher = compiling.data["dispatcher"]
        if isinstance(dispatcher._cache, _SourcesCache):
            step = self._steps[id(compiling.data)] = progress.step("Compiling (first run only)")
            step.__enter__()

    def on_end(self, compiling: Any) -> None:
        if step := self._steps.pop(id(compiling.data), None):
            step.__exit__(None, None, None)


event.register("numba:compile", _CompileNotice())
