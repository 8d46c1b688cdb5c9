"""Predict on an NVIDIA GPU. Other packages use only `engine_on`, which imports the rest on need."""

import os
from functools import cache
from importlib.util import find_spec
from types import ModuleType

from weald.engine.prediction import predicting as on_cpu
from weald.errors import WealdError
from weald.options.table import RunOptions

_INSTALL = "pip install 'weald[cuda]'"


def engine_on(device: str) -> ModuleType:
    """The module that predicts on a device, or an error if that fails. Both give equal bits."""
    if device == "cpu":
        return on_cpu
    RunOptions(device=device)  # This refuses a misspelling, which `set_params` lets through.
    return _on_gpu(os.getpid())  # A forked child cannot use its parent's GPU, so it checks again.


@cache
def _on_gpu(process: int) -> ModuleType:
    # Without the package, `numba.cuda` would be Numba's own, deprecated target.
    if find_spec("numba_cuda") is None:
        raise _refusal("needs the package numba-cuda", f"Run {_INSTALL}")
    # NVIDIA's libraries share no class of errors.
    try:
        from weald.gpu import card, predicting
    except Exception as error:
        raise _refusal(f"cannot load numba-cuda ({_gist(error)})", f"Run {_INSTALL}") from error
    try:
        card.try_out()
    except Exception as error:
        raise _refusal(
            f"found no NVIDIA GPU that works ({_gist(error)})",
            "Check that nvidia-smi lists one, with a driver for CUDA 13",
        ) from error
    return predicting


def _refusal(cause: str, remedy: str) -> WealdError:
    return WealdError(f"--device cuda {cause}. {remedy}, or use --device cpu instead.")


def _gist(error: Exception) -> str:
    return " ".join(str(error).split()).partition(". ")[0].rstrip(".:")[:200]
