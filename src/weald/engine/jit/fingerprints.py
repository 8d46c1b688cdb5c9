"""All that a kernel's machine code depends on. Numba's own cache sees only the kernel's file."""

import hashlib
import inspect
import sys
import uuid
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from numba.core import config

_ENGINE = Path(__file__).parents[1]
_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def variant(function: Callable[..., Any], arguments: Any) -> str:
    """What tells apart the compilations of one function that may be kept side by side."""
    python = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
    system = binding.get_process_triple().rstrip("0123456789.")  # Without macOS's version.
    compiler = numba.__version__, llvmlite.__version__, [getattr(config, s) for s in _SETTINGS]
    enclosed = [_describe(part) for value in _enclosed(function) for part in _parts(value, [])]
    return digest(python, system, compiler, enclosed, arguments)


@cache
def sources(function: Callable[..., Any]) -> str:
    """A digest of the whole engine, and of what the function uses from anywhere else."""
    used = list(ingredients(function))
    files = [read_source(each) for each in used if isinstance(each, FunctionType | type)]
    return digest(_ENGINE_DIGEST, files, list(map(_describe, used)))


def read_source(definition: Any) -> str:
    """A digest of its file when first asked. Ask on import, as the file may be edited later."""
    return _file_digest(inspect.getfile(definition))


def ingredients(function: Any, seen: set[Any] | None = None) -> Iterator[Any]:
    """The function, and the functions, classes and constants that it uses, however indirectly."""
    seen = set() if seen is None else seen
    if function in seen:
        return
    seen.add(function)
    yield function
    names = list(_names(function.__code__))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    # A struct that only an annotation names still sets where its fields lie.
    values += [getattr(hint, "__mro__", ()) for hint in function.__annotations__.values()]
    for part in _parts((*values, *_enclosed(function)), names):
        if isinstance(part, FunctionType):
            yield from ingredients(part, seen)
        else:
            yield part


def _parts(value: Any, names: list[str]) -> Iterator[Any]:
    """The constants in a value, and the project's functions and classes."""
    if isinstance(value, tuple):
        for item in value:
            yield from _parts(item, names)
    elif isinstance(value, int | float | str | bytes | np.generic | np.ndarray | np.dtype):
        yield value
    elif isinstance(value, ModuleType):
        if _is_ours(value.__name__):
            members = (vars(value).get(name) for name in names)
            yield from _parts(tuple(m for m in members if not isinstance(m, ModuleType)), names)
    elif isinstance(value := inspect.unwrap(value), FunctionType | type):
        yield value if _is_ours(value.__module__) else _describe(value)


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "weald"


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _enclosed(function: Any) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _describe(part: Any) -> str:
    if isinstance(part, FunctionType | type):
        return part.__qualname__
    if isinstance(part, np.ndarray | np.generic):
        return digest(part.dtype.str, part.shape, part.tobytes())
    return repr(part)


@cache
def _file_digest(path: str) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:  # Without its source, code can only be trusted for this process.
        return uuid.uuid4().hex


_ENGINE_DIGEST = digest([_file_digest(str(path)) for path in sorted(_ENGINE.rglob("*.py"))])
