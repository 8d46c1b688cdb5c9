from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.validation.training_sets import classes, evaluated, numbers, training_set


def warnings_of(data, **settings):
    findings = evaluated(data, {"n_trees": 100} | settings).diagnostics.findings
    return {found["topic"]: found["text"] for found in findings if found["level"] == "warning"}


@pytest.mark.parametrize("make", [numbers, classes])
def test_sound_data_raises_no_warning(make):
    assert warnings_of(make(1500)) == {}


def test_the_opening_says_how_accurate_and_by_which_test():
    found = evaluated(numbers()).diagnostics
    r2, (low, high) = found.validation["r2"], found.validation["bounds"]["r2"]
    assert f"(R² {r2:.2f}; 95% range {low:.2f} to {high:.2f})" in found.findings[0]["text"]
    assert "600 rows in 5 random folds" in found.findings[1]["text"]


@pytest.mark.parametrize("make", [numbers, classes])
def test_a_variable_that_gives_the_target_away_is_named(make):
    data = make()
    leak = np.exp(data.y / 3) if make is numbers else [f"was {name}" for name in data.y]
    frame = pd.DataFrame(data.matrix, columns=list("abcd")).assign(receipt=leak)
    assert warnings_of(training_set(frame, data.y))["giveaway"].startswith("“receipt” may give")


def test_a_rare_class_is_named_with_its_size():
    data = classes()
    y = np.where(np.arange(600) < 12, "bog", data.y).astype(object)
    found = warnings_of(replace(data, y=y))
    assert "“bog” (12 of 600) is rare" in found["rare_class"]
    assert "“bog” (0%)" in found["missed_class"]


def test_few_rows_few_groups_few_trees_and_no_signal():
    assert "only 80 cells" in warnings_of(numbers(80, facts={"rows_are_cells": True}))["few_rows"]
    assert "only 30 groups" in warnings_of(numbers(groups=np.arange(600) % 30))["few_rows"]
    assert "between 4 and 8 trees" in warnings_of(numbers(2000), n_trees=8)["more_trees"]
    assert "weak" in warnings_of(replace(numbers(), y=numbers(seed=1).y))
