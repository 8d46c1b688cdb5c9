import numpy as np
import pandas as pd
import pytest

from weald.data.features import Features
from weald.errors import WealdError
from weald.options.table import ValidationOptions, VariableOptions
from weald.prediction.result_table import with_columns
from weald.schema.columns import Origin
from weald.tasks.columns import written_by_weald
from weald.tasks.reading import target_in
from weald.training.fields import choose_fields

ROWS = 60


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    cover = np.resize(["crop", "forest", "water"], ROWS)
    return pd.DataFrame(
        {
            "cover": cover,
            "rain": random.random(ROWS),
            "soil": random.choice(["clay", "loam", "sand"], ROWS),
        }
    )


def choose(table, target="cover", layers=(), group=None, **options):
    options = VariableOptions(**options)
    features = Features(table, Origin("plots.csv"))
    found = target_in(table[target], options.task, features.origin)
    return choose_fields(features, target, found, options, ValidationOptions(group=group), layers)


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (np.arange(ROWS), "numbers the rows"),
        (np.arange(ROWS)[::-1] + 1.0, "numbers the rows"),
        ([f"plot {row}" for row in range(ROWS)], "never repeats"),
        (["Ann", "Ann", *(f"owner {row}" for row in range(ROWS - 2))], "--group"),
        ([f"owner {row // 2}" for row in range(ROWS)], "seldom repeats"),
        ([None if row % 3 else f"note {row}" for row in range(ROWS)], "never repeats"),
        (np.resize([30, 10, 20], ROWS), "code for its classes"),
        (np.resize(["C", "F", "W", "C", None, "W"], ROWS), "code for its classes"),
        (np.full(ROWS, np.nan), "blank"),
    ],
)
def test_a_misleading_column_is_left_out_with_its_reason_unless_named(table, column, reason):
    table["odd"] = column
    choice = choose(table)
    assert list(choice.fields) == ["rain", "soil"]
    assert reason in choice.unused["odd"]
    assert "odd" in choose(table, fields=("odd",), all_fields=True).fields


@pytest.mark.parametrize(
    "column",
    [
        np.arange(ROWS) + 2,
        np.arange(ROWS) * 2,
        np.resize([1, 1, 2], ROWS),
        np.resize([1, 2, 3, 4, 2, 3], ROWS),
        [f"plot {row // 3}" for row in range(ROWS)],
        [f"plot {row}" if row % 2 else "none" for row in range(ROWS)],
    ],
)
def test_a_column_that_only_resembles_one_is_kept(table, column):
    table["odd"] = column
    assert "odd" in choose(table).fields


def test_a_copy_of_a_numeric_target_is_left_out_in_either_precision(table):
    table = table.assign(same=table.rain, narrow=table.rain.astype("float32"), near=table.rain + 1)
    assert set(choose(table, "rain").unused) == {"same", "narrow"}


def test_naming_a_layer_or_a_field_turns_the_others_off(table):
    assert not choose(table, layers=["dem"]).fields
    assert list(choose(table, fields=("soil", "rain")).fields) == ["soil", "rain"]
    assert list(choose(table, layers=["dem"], all_fields=True, weight="rain").fields) == ["soil"]


def test_a_field_and_a_layer_cannot_share_a_name(table):
    with pytest.raises(WealdError, match="'soil' names both"):
        choose(table, layers=["soil"], all_fields=True)


def test_a_stray_word_is_named_rather_than_taken_for_an_identifier(table):
    table["rain"] = table.rain.astype(str).mask(table.index == 4, "lots")
    with pytest.raises(WealdError, match=r"row 5 of column 'rain' holds 'lots'"):
        choose(table)


def test_an_infinite_value_is_named(table):
    table.loc[2, "rain"] = np.inf
    with pytest.raises(WealdError, match=r"plots\.csv, data row 3 of column 'rain'"):
        choose(table)


def test_ordinary_names_count_as_results_only_beside_a_prediction():
    columns = ["DRIVER", "PROB_RAIN", "OOB_COUNT", "trained_fe", "rain"]
    assert written_by_weald(columns) == {"OOB_COUNT", "trained_fe"}
    assert written_by_weald([*columns, "PREDICTED"]) == {*columns, "PREDICTED"} - {"rain"}


def test_a_column_makes_way_for_a_result_without_displacing_another():
    table = pd.DataFrame({"predicted": [1], "PREDICTED_input": [2]}, index=[7])
    joined, renamed = with_columns(table, pd.DataFrame({"PREDICTED": [3]}))
    assert renamed == {"predicted": "predicted_input_input"}
    assert joined.loc[7].to_dict() == {
        "predicted_input_input": 1,
        "PREDICTED_input": 2,
        "PREDICTED": 3,
    }
