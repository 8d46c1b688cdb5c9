"""`weald compile` leaves nothing to compile."""

import os
import pkgutil
from importlib import import_module

import pytest

import weald
from tests.processes import finish, start
from weald.compiling.workers import run_workloads
from weald.engine.jit.decorators import Kernel
from weald.engine.jit.fingerprints import ingredients


def every_kernel():
    # The second needs skl2onnx, which does not load under scikit-learn 1.10.
    without_kernels = ("weald.__main__", "weald.estimators.onnx_pipelines")
    for module in pkgutil.walk_packages(weald.__path__, "weald."):
        if module.name not in without_kernels:
            import_module(module.name)
    return [kernel for kernel in Kernel.instances if kernel.name.startswith("weald.")]


def test_the_workloads_reach_every_kernel_and_leave_no_stall():
    """A new kernel needs a workload in `weald/compiling/`."""
    files, kernels = run_workloads(2), every_kernel()
    assert [key for key, file in files.items() if file is None or not file.is_file()] == []
    used = {name for name, _ in files}
    # A kernel that only kernels call is part of their code.
    called = (ingredients(kernel.py_func) for kernel in kernels if kernel.name in used)
    reached = {id(part) for parts in called for part in parts}
    assert len(kernels) > 50
    assert [kernel.name for kernel in kernels if id(kernel.py_func) not in reached] == []

    script = """
    import joblib, numpy as np, sys, tempfile, weald
    from sklearn.datasets import load_wine
    from weald.engine.jit.decorators import Kernel
    x, y = load_wine(return_X_y=True)
    x.flags.writeable = False
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        joblib.dump(weald.ExtraTreesClassifier(criterion="entropy").fit(x, y), f"{folder}/forest")
        forest = joblib.load(f"{folder}/forest", mmap_mode="r")
        for rows in (x[:1], x[::2], np.tile(x, (300, 1)).astype(int)):
            forest.predict(rows), forest.predict_proba(rows), forest.apply(rows)
        forest.shap_values(x[:3])
    print(*(kernel.name for kernel in Kernel.instances if kernel.stats.cache_misses))
    """
    assert finish(start(script)) == []


@pytest.mark.skipif(os.name == "nt", reason="no variable moves the user's cache on Windows")
def test_compile_refuses_where_nothing_can_be_kept(tmp_path):
    (home := tmp_path / "home").touch()
    script = """
    from weald.cli import main
    try:
        main(["compile"])
    except SystemExit as exit:
        print(exit.code)
    """
    said = finish(start(script, HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR=home))
    assert "NUMBA_CACHE_DIR" in said
    assert said[-1] == "2"
