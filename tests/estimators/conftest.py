import matplotlib
import numpy as np
import pandas as pd
import pytest

import weald

matplotlib.use("agg")

CLASSIFIERS = [weald.RandomForestClassifier, weald.ExtraTreesClassifier]
REGRESSORS = [weald.RandomForestRegressor, weald.ExtraTreesRegressor]


@pytest.fixture(autouse=True)
def seeded():
    """Forests without a random_state take their seed from NumPy's global stream."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(params=CLASSIFIERS + REGRESSORS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture
def numbers():
    """A float matrix, and a target of 0, 1 and 2 that serves classifiers and regressors."""
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 5))
    return X, np.digitize(X[:, 0] + X[:, 1] * X[:, 2] + random.normal(0, 0.3, 300), [-0.5, 0.5])


@pytest.fixture
def fields():
    """A table with text and blanks, and a yield that depends on both."""
    random = np.random.default_rng(1)
    soil = random.choice(["clay", "loam", "peat", "sand"], 400)
    table = pd.DataFrame({"rain": random.uniform(0, 10, 400), "soil": soil})
    table["slope"] = random.uniform(0, 30, 400)
    crop = table.soil.map({"clay": 1, "loam": 9, "peat": 2, "sand": 8}) + 0.5 * table.rain
    table.loc[::11, "rain"], table.loc[::13, "soil"] = np.nan, None
    return table, (crop + random.normal(0, 0.3, 400)).to_numpy()
