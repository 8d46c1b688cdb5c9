"""What needs no GPU: the simulator, the compiler and the refusals. Each has its own process."""

import pytest

from tests.needs import need_numba_cuda
from tests.processes import finish, start


def test_the_simulator_gives_the_bits_of_the_cpu():
    need_numba_cuda()
    script = """
        import pytest, sys
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "tests/gpu/test_parity.py"]))
    """
    output = finish(start(script, NUMBA_ENABLE_CUDASIM=1))
    assert "passed" in output or "passed," in output
    assert not {"skipped", "skipped,"} & set(output)


def test_each_kernel_compiles_and_only_adds():
    """The arguments' types are those of a real launch, so these are the kernels that would run."""
    need_numba_cuda()
    script = r"""
        import re
        from types import SimpleNamespace
        import numba
        import numpy as np
        from numba import cuda
        from weald import RandomForestRegressor
        from weald.engine.prediction.keys import keys_of
        from weald.gpu import kernels, predicting

        launched = {
            name for name, each in vars(kernels).items()
            if hasattr(each, "forall") and not each.targetoptions.get("device")
        }
        assert launched == {"add_trees", "idle"}, launched
        assert ".entry" in cuda.compile_ptx(kernels.idle.py_func, (), cc=(7, 5))[0]

        # A device function asks for the current GPU as it compiles.
        cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=capability)
        cuda.to_device, cuda.synchronize = lambda array: array, lambda: None
        for step, capability in ((1, (7, 5)), (1e-12, (9, 0))):
            rows = 1 + np.arange(20.0)[:, None] * step
            ensemble = RandomForestRegressor(2).fit(rows, np.arange(20)).forest_.ensemble
            keys = keys_of(ensemble, rows).ravel()
            arguments = *predicting._send(ensemble), keys, 2, 1, np.empty(20)
            types = tuple(map(numba.typeof, arguments))
            ptx = cuda.compile_ptx(kernels.add_trees.py_func, types, cc=capability)[0]
            assert ".entry" in ptx and ".extern .func" not in ptx
            arithmetic = set(re.findall(r"^\s*(\w+)[.\w]*\.f(?:32|64)\b", ptx, re.MULTILINE))
            print(keys.dtype, *arithmetic - {"ld", "st", "mov", "cvt", "setp"})  # These are exact.
    """
    assert finish(start(script, NUMBA_ENABLE_CUDASIM=0)) == ["uint32", "add", "int64", "add"]


REFUSALS = """
    import pickle, sys
    from dataclasses import replace
    from pathlib import Path
    import numpy as np, pandas as pd, pytest, weald
    from weald.api.model import Model

    folder, remedy = Path(sys.argv[1]), sys.argv[2] + ".*device='cpu'"
    X, y = np.arange(20.0)[:, None], np.arange(20.0)
    forest = weald.RandomForestRegressor(2).fit(X, y)
    expected = forest.predict(X)

    # A model as a machine with a GPU would have left it.
    settings = replace(forest.forest_.settings, device="cuda")
    forest._forest = replace(forest.forest_, settings=settings)
    forest.set_params(device="cuda").save(folder / "model.weald")
    model = Model.load(folder / "model.weald")
    for copy in (weald.load(folder / "model.weald"), pickle.loads(pickle.dumps(forest))):
        assert copy.device == "cuda"
        assert (copy.set_params(device="cpu").predict(X) == expected).all()
    table = model.predict_features(pd.DataFrame(X, columns=model.variables))
    assert (table["PREDICTED"] == expected).all()
    assert not [name for name in sys.modules if name.startswith(("numba.cuda", "cuda"))]

    # None of these inputs could be read, so the refusal comes first.
    for work in (
        lambda: forest.fit("absent", y),
        lambda: forest.predict("absent"),
        lambda: weald.train("absent.csv", "y", folder / "out", device="cuda"),
        lambda: model.predict_features("absent.csv", folder / "out.csv", device="cuda"),
        lambda: model.predict_raster(folder / "out.tif", device="cuda"),
    ):
        with pytest.raises(weald.WealdError, match=remedy):
            work()
    with pytest.raises(weald.WealdError, match="not 'gpu'"):
        forest.set_params(device="gpu").predict(X)
"""


@pytest.mark.parametrize(
    ("setup", "remedy"),
    [
        ("import sys; sys.modules['numba_cuda'] = None", r"pip install 'weald\[cuda\]'"),
        ("", "nvidia-smi"),
    ],
    ids=["no extra", "no GPU"],
)
def test_a_machine_without_refuses_at_once_and_still_predicts_on_its_cpu(setup, remedy, tmp_path):
    if not setup:
        need_numba_cuda()
    hidden = {"CUDA_VISIBLE_DEVICES": "", "NUMBA_ENABLE_CUDASIM": 0}
    finish(start(setup, REFUSALS, arguments=[tmp_path, remedy], **hidden))
    assert [path.name for path in tmp_path.iterdir()] == ["model.weald"]
