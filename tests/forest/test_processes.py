"""What can only be seen from outside: forks, signals and memory."""

import os
import signal
import sys

import pytest

from tests.processes import finish, start

PREAMBLE = """
import numpy as np
from tests.engine.naive import fit, table
from weald.errors import WealdError
"""
# Caps the address space at a little more than is in use, so compile and start threads first.
CAP_MEMORY = """
import resource
def cap_memory(megabytes):
    with open("/proc/self/statm") as status:
        used = int(status.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20,) * 2)
"""

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")


@needs_posix
def test_a_forked_child_fits_again():
    script = """
    import multiprocessing
    def predictions(_):
        x, y = table(0, 2000)
        return fit(x, y, n_trees=8, threads=3).predict(x, threads=3).tolist()
    expected = predictions(0)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(pool.map_async(predictions, range(3)).get(200) == [expected] * 3)
    """
    assert finish(start(PREAMBLE, script))[-1] == "True"


@needs_posix
def test_ctrl_c_stops_a_fit_in_the_middle_of_a_tree():
    """Each split peels one row off, so a single tree would take hours."""
    script = """
    import contextlib, signal
    from weald import progress
    signal.signal(signal.SIGINT, signal.default_int_handler)
    x, y = np.arange(2**21, dtype=np.float32)[:, None], np.arange(2**21) % 2
    options = {"criterion": "gini", "n_trees": 4, "bootstrap": False, "threads": 2}
    fit(x, y, max_depth=1, **options)
    @contextlib.contextmanager
    def announce(label, total):
        threading.Timer(0.3, print, ["growing"], {"flush": True}).start()
        yield lambda done: print("finished")
    try:
        with progress.listening(announce):
            fit(x, y, **options)
    except KeyboardInterrupt:
        print("stopped", *fit(x[:2], y[:2], **options).predict(x[:2]))
    """
    process = start("import threading", PREAMBLE, script)
    first_line = process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert [first_line, *finish(process)] == ["growing\n", "stopped", "0", "1"]


@needs_linux
def test_input_past_a_limit_is_refused_before_it_takes_memory():
    script = """
    import pandas as pd
    from scipy import sparse
    from weald.forest.proximity import proximity
    from weald.schema.encoding import Schema
    x, y = table(0, 20_000)
    forest, tall = fit(x, y, n_trees=1), np.broadcast_to(x[0], (10**9 + 1, 5))
    cap_memory(400)
    for attempt in [
        lambda: fit(tall, tall[:, 0]),
        lambda: Schema.learn(sparse.csr_array((2, 10**9)))[0],
        lambda: Schema.learn(pd.DataFrame({"id": range(10**6 + 1)}), ["id"])[0],
        lambda: fit(x, y, "gini"),
        lambda: fit(x, y, n_trees=10**9),
        lambda: fit(x, y, max_samples=10**12),
        lambda: proximity(forest, tall[:10**6], tall[:10**6], 1),
    ]:
        try:
            attempt()
        except WealdError as error:
            print(str(error).split()[3].strip(",") if "the limit is" in str(error) else error)
    """
    expected = ["rows", "columns", "categories", "classes", "trees", "draws", "pairs"]
    assert finish(start(PREAMBLE, CAP_MEMORY, script)) == expected


@needs_linux
def test_a_tree_100_000_levels_deep_needs_little_memory(tmp_path):
    """Split k sends the value k left, to a leaf that holds k."""
    script = """
    import pickle, sys
    from dataclasses import replace
    from tests.model.stored_models import answers
    from weald.engine.trees import Structure, repack
    from weald.forest.explanation import expected_value
    from weald.model.storage import load_model, save_model

    def exercise(depth):
        forest = fit(np.eye(2)[:, :1], [0, 1], n_trees=1)
        steps, ones = np.arange(depth + 1), np.ones(depth + 1)
        is_split = np.r_[True, np.tile([False, True], depth - 1), False, False]
        no = np.zeros(depth, bool)
        structure = Structure(is_split, no.astype(int), ~no, no, steps[:-1] + 0.5, steps)
        tree = forest.grown.trees[0]._replace(
            nodes=repack(structure, forest.grown.layout), values=steps[:, None] * 1.0, depth=depth,
            gains=ones[1:], leaf_sizes=ones.astype(np.uint32), leaf_weights=ones,
            leaf_impurities=0 * ones,
        )
        save_model(sys.argv[1], replace(forest, grown=replace(forest.grown, trees=[tree])))
        forest = pickle.loads(pickle.dumps(load_model(sys.argv[1]).forest))
        x = np.linspace(depth, 0, 11)[:, None]
        found = answers(forest, x)
        np.testing.assert_array_equal(found["predictions"], x[:, 0])
        for name in ("shap", "paths"):
            np.testing.assert_allclose(found[name] + expected_value(forest), x[:2], rtol=1e-9)
        print(*forest.depths)

    exercise(10)
    cap_memory(400)
    exercise(100_000)
    """
    process = start(PREAMBLE, CAP_MEMORY, script, arguments=[tmp_path / "deep.weald"])
    assert finish(process) == ["10", "100000"]
