import numpy as np
import pandas as pd
import pytest

from tests.validation.training_sets import evaluated, training_set


@pytest.fixture(scope="session")
def awkward_names():
    return ["<b>", "$x$", "[red]", "a & b :smile:", "森林", "</style><i>"]


@pytest.fixture(scope="session", params=["regression", "classification"])
def awkward(request, awkward_names):
    """Diagnostics in which those names are variables, categories, classes and the target."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 6)), columns=awkward_names)
    y = (frame.sum(axis=1) + 2 * frame["$x$"]).to_numpy()
    frame["<b>"] = rng.choice(awkward_names, 400)
    if request.param == "classification":
        y = np.array(awkward_names, dtype=object)[pd.qcut(y, 6, labels=False)]
    words = {"source": "<u>.csv", "unused": {"\x1b[31mid": "row identifier"}}
    data = training_set(frame, y, "<i>$y$", locations=rng.random((400, 2)), facts=words)
    return evaluated(data, runs=3, interval=request.param == "regression").diagnostics
