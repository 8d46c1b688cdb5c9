"""What a test needs beyond weald. Without it the test skips, except in CI, where it fails.

A skip for another system, instruction set or a GPU is pytest's own, as CI cannot install those.
"""

import os
import shutil
import sys
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec

import pytest


def lacking(reason):
    """Stop the test or the module that lacks something. CI installs all, so there it is a fault."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def need_program(*names):
    """The path of the first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or lacking(f"no {names[0]} on PATH")


def need_package(name):
    """The imported package."""
    try:
        return import_module(name)
    except ImportError as error:
        lacking(f"cannot import {name}: {error}")


def need_skl2onnx():
    """skl2onnx, whose release 1.20 needs scikit-learn 1.9. CI has that in `make test-oldest`."""
    if version("scikit-learn").startswith("1.9."):
        return need_package("skl2onnx")
    return pytest.importorskip("skl2onnx", exc_type=ImportError)


def need_numba_cuda():
    """Stop without numba-cuda. CI has it only on Python 3.11, in `make test-oldest`."""
    if not find_spec("numba_cuda"):
        stop = lacking if sys.version_info < (3, 12) and sys.platform != "darwin" else pytest.skip
        stop("needs weald[cuda]")
