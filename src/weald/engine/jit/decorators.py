"""The project's Numba decorators."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast
from weakref import WeakSet

from numba.core import config, event, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from weald import progress
from weald.engine.jit.fingerprints import read_source
from weald.engine.jit.store import KernelCache
from weald.engine.jit.target import HELPERS, KERNELS
from weald.errors import WealdError

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and keep the machine code on disk."""
    return cast(Function, Kernel(function, {}, _OPTIONS))


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so is spared reference counting."""
    return cast(Function, Kernel(function, {}, _OPTIONS | {"_nrt": False}))


def inline(function: Function) -> Function:
    """A helper that allocates nothing and is compiled into its callers. Python cannot call it."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, _Helper(function, {}, _OPTIONS | options))


class Kernel(Dispatcher):
    targetdescr = KERNELS
    instances: ClassVar[WeakSet["Kernel"]] = WeakSet()

    def __init__(self, function: Callable[..., Any], *settings: Any) -> None:
        super().__init__(function, *settings)
        read_source(function)
        self._cache = KernelCache(function)
        self._shared_calls: set[tuple[types.Type, ...]] = set()
        self.name = f"{function.__module__}.{function.__qualname__}"
        self.instances.add(self)

    def files(self) -> list[Path | None]:
        """Where the code is kept for each signature in use, if it is."""
        return [self._cache.find(arguments)[0] for arguments in self.overloads]

    def compile(self, signature: Any) -> Any:
        if config.DISABLE_JIT:
            raise WealdError(
                "NUMBA_DISABLE_JIT is set, and weald's kernels run only as compiled code. "
                "Unset that environment variable."
            )
        return super().compile(signature)

    def _compile_for_args(self, *values: Any) -> Any:
        """Read-only arrays share the code for writable ones, and a frame's for its slices'."""
        given = tuple(map(self.typeof_pyval, values))
        if (compiled := tuple(map(_as_compiled, given))) == given:
            return super()._compile_for_args(*values)
        with global_compiler_lock:
            entry_point = self.compile(compiled)
            if given not in self._shared_calls:
                self._shared_calls.add(given)
                self._insert([kind._code for kind in given], entry_point, False)
        return entry_point


def _as_compiled(kind: types.Type) -> types.Type:
    if isinstance(kind, types.Array):
        return kind.copy(readonly=False, layout=kind.layout.replace("F", "A"))
    if isinstance(kind, types.Tuple | types.UniTuple | types.BaseNamedTuple):
        members = list(map(_as_compiled, kind))
        if members != list(kind):
            return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    return kind


class _Helper(Dispatcher):
    targetdescr = HELPERS

    def __init__(self, function: Callable[..., Any], *settings: Any) -> None:
        super().__init__(function, *settings)
        read_source(function)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Numba would compile the helper again for every constant that it is called with.
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)


class _CompileNotice(event.Listener):
    """Tells the progress display while one of weald's kernels is compiling."""

    def __init__(self) -> None:
        self._steps: dict[int, Any] = {}

    def on_start(self, compiling: Any) -> None:
        if isinstance(compiling.data["dispatcher"], Kernel):
            step = self._steps[id(compiling.data)] = progress.step(progress.COMPILING_ONCE)
            step.__enter__()

    def on_end(self, compiling: Any) -> None:
        if step := self._steps.pop(id(compiling.data), None):
            step.__exit__(None, None, None)


event.register("numba:compile", _CompileNotice())
