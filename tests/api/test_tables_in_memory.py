"""Rows by name, lazy frames and constraints by name."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import weald

pytestmark = pytest.mark.filterwarnings("error", "ignore::weald.WealdWarning")
ROWS = np.arange(60)
X = pd.DataFrame({"age": 20 + ROWS, "town": ["a", "b", "c"] * 20})
TABLE = X.assign(y=np.sin(ROWS) * 9 + ROWS / 4)


@pytest.fixture(scope="module")
def model():
    return weald.train(TABLE, "y", trees=5)


def test_a_dict_is_one_row_and_a_list_of_them_several(model):
    expected = model.predict_features(X)["PREDICTED"].tolist()
    assert model.predict_features({"age": 71, "town": "a"})["PREDICTED"].item() == expected[51]
    assert model.predict_features(X.to_dict("records"))["PREDICTED"].tolist() == expected
    with pytest.raises(weald.WealdError, match="a value for each row"):
        model.predict_features({"age": [71, 72], "town": ["a"]})


def test_a_lazy_frame_stands_for_its_table(model):
    lazy = pl.from_pandas(TABLE).lazy()
    found = weald.train(lazy, "y", trees=5).predict_features(lazy)
    assert found["PREDICTED"].tolist() == model.predict_features(X)["PREDICTED"].tolist()
    forest = weald.RandomForestRegressor(5, random_state=0)
    expected = forest.fit(X, TABLE["y"]).predict(X)
    with pytest.warns(UserWarning, match="column-vector"):
        forest.fit(lazy.drop("y"), lazy.select("y"))
    np.testing.assert_array_equal(forest.predict(lazy), expected)
    assert forest.score(lazy, TABLE["y"]) == forest.score(X, TABLE["y"])


def test_monotonic_cst_takes_a_dict_by_name(tmp_path):
    def fitted(directions):
        forest = weald.RandomForestRegressor(5, random_state=0, monotonic_cst=directions)
        return forest.fit(X, TABLE["y"])

    fitted({"age": np.int64(1)}).save(tmp_path / "m.weald")
    forest = weald.load(tmp_path / "m.weald")
    assert forest.monotonic_cst == {"age": 1}
    assert (np.diff(forest.predict(X.assign(town="a"))) >= 0).all()
    np.testing.assert_array_equal(forest.predict(X), fitted([1, 0]).predict(X))
    np.testing.assert_array_equal(fitted({}).predict(X), fitted(None).predict(X))
    for wrong, message in [
        ({"agee": 1}, "no column"),
        ({"age": 2}, "-1, 0"),
        ({"town": 1}, "order"),
    ]:
        with pytest.raises(weald.WealdError, match=message):
            fitted(wrong)
