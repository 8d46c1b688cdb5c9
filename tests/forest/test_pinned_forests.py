import json

import pytest

from tests.forest.pinned_forests import CASES, PINS, name_of, predictions


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_a_fresh_forest_predicts_what_was_pinned(case):
    assert predictions(case) == json.loads(PINS.read_bytes())[name_of(case)]
