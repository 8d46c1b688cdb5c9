import json

import numpy as np
import pytest

from weald.counts import Counts
from weald.model.ranges import measure_ranges, prediction_ranges, training_ranges
from weald.schema.encoding import Schema


def ranges_of(training, validation=()):
    values = np.array([*training, *validation], dtype=float)
    matrix = np.column_stack([np.zeros(len(values)), values])
    trained = np.arange(len(values)) < len(training)
    return training_ranges(matrix, Schema(("soil", "x"), (("a",), None)), trained)


def rows_of(*values, dtype=float):
    return np.column_stack([np.zeros(len(values)), values]).astype(dtype)


def test_training_on_the_upper_half_gives_a_share_of_a_half():
    (record,) = ranges_of([50, 100], [1, 60])
    assert record["variable"] == "x"
    assert record["training_share"] == pytest.approx(50 / 99)


def test_validating_on_the_lowest_tenth_gives_a_share_of_a_tenth():
    (record,) = ranges_of([1, 100, np.nan], [1, 10])
    assert (record["validation_share"], record["validation_mark"]) == (pytest.approx(9 / 99), "")


@pytest.mark.parametrize(("validation", "share"), [([1, 100], 10 / 110), ([1, 50], 0)])
def test_a_range_that_sticks_out_is_marked(validation, share):
    (record,) = ranges_of([90, 200], validation)
    assert (record["validation_share"], record["validation_mark"]) == (pytest.approx(share), "*")


def test_a_constant_is_wholly_covered_and_no_holdout_has_no_share():
    (record,) = ranges_of([7, 7])
    assert (record["training_share"], record["validation_share"]) == (1, None)


@pytest.mark.parametrize(
    ("values", "share", "mark", "outside"),
    [
        ([0, 10], 1, "", 0),
        ([2, 7], 2, "", 0),
        ([-5, 5, np.nan, 15], 0.5, "+", 0.5),
        ([9, 11], 5, "+", 0.5),
        ([12, 12], None, "+", 1),
        ([], None, "", None),
    ],
)
def test_prediction_share(values, share, mark, outside):
    ranges = ranges_of([0, 10])
    (record,) = prediction_ranges(ranges, measure_ranges(ranges, rows_of(*values)), len(values))
    found = record["prediction_share"], record["prediction_mark"], record["outside"]
    assert found == (share, mark, outside)


def test_rounding_to_float32_puts_no_trained_value_outside():
    ranges = ranges_of([0.7, 1.1])
    assert measure_ranges(ranges, rows_of(0.7, 1.1, dtype=np.float32)).outside.tolist() == [0]


def test_ranges_of_batches_add_up_to_the_whole_even_through_json():
    ranges, rows = ranges_of([-1, 1]), rows_of(*np.random.default_rng(0).normal(size=100))
    total = Counts()
    for part in np.split(rows, [0, 30, 31]):
        counts = Counts(predicted=len(part), seen=measure_ranges(ranges, part))
        total += Counts.from_json(json.loads(json.dumps(counts.to_json())))
    whole = prediction_ranges(ranges, measure_ranges(ranges, rows), len(rows))
    assert prediction_ranges(ranges, total.seen, total.predicted) == whole
    assert whole[0]["outside"] == np.mean(np.abs(rows[:, 1]) > 1)
