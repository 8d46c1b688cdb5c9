import numpy as np
import pandas as pd
import pytest

from weald.errors import WealdError
from weald.schema.columns import Origin
from weald.tasks.reading import target_in


def read(values, task=None):
    return target_in(pd.Series(values, name="y"), task, Origin("plots.csv"))


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["a", "b"], "classification"),
        (["1", "2"], "classification"),
        ([True, False], "classification"),
        ([True, None, False], "classification"),
        (pd.Categorical([1, 2]), "classification"),
        ([0.5, 1.0], "regression"),
        (range(21), "regression"),
    ],
)
def test_the_task_follows_the_type(values, task):
    assert read(values).task.name == task


@pytest.mark.parametrize("values", [range(20), [1.0, 2.0, np.nan]])
def test_a_few_whole_numbers_need_a_task(values):
    with pytest.raises(WealdError, match="task='regression'"):
        read(values)
    assert read(values, "classification").task.labels.dtype == np.int64
    assert read(values, "regression").values.dtype == np.float64


def test_one_class_has_one_spelling_and_blanks_are_unknown():
    target = read(["3", "3.0", None, " ", "007"], "classification")
    assert target.rows(target.known).labels == ["3", "3", "007"]


@pytest.mark.parametrize(
    ("values", "task", "message"),
    [
        ([1.5, np.inf], None, "data row 2 of column 'y' is infinite"),
        ([np.nan, np.nan], None, "blank in every row"),
        (["1.5", "2.5", "high"], None, "row 3 of column 'y' holds 'high'"),
        (["low", "high"], "regression", "a number is needed"),
        ([f"{n}.25" for n in range(30)], None, "stored as text"),
        ([f"plot {n}" for n in range(30)], None, "never repeats"),
        (pd.to_datetime(["2020-01-01", "2021-01-01"]), None, "neither classes nor numbers"),
    ],
)
def test_a_bad_target_is_explained(values, task, message):
    with pytest.raises(WealdError, match=message):
        read(values, task)
