import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.variables.derived.runs import computed
from weald import WealdError, limits
from weald.expressions.formulas import Formulas

NAN = np.nan
A, B = [0, 1, 4, NAN, -2], [0, 2, NAN, 3, 2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + 2 * b - 1", [-1, 4, NAN, NAN, 1]),
        ("a / b", [NAN, 0.5, NAN, NAN, -1]),
        ("1 / (1 / a)", [NAN, 1, 4, NAN, -2]),
        ("-a ** 2", [0, -1, -16, NAN, -4]),
        ("a ** 0 + 1 ** b", [2, 2, NAN, NAN, 2]),
        ("9 ** 9 ** 9 ** 9 + a", [NAN] * 5),
        ("log(a)", [NAN, 0, np.log(4), NAN, NAN]),
        ("sqrt(a) + abs(-.5e1)", [5, 6, 7, NAN, NAN]),
        ("a != b", [0, 1, NAN, NAN, 1]),
        ("0 < a <= 1", [0, 1, 0, NAN, 0]),
        ("a > 0 & b > 0", [0, 1, NAN, NAN, 0]),
        ("a == 0 | a > 0 & b > 5", [1, 0, NAN, NAN, 0]),
        ("~(a > 0) * 3", [3, 0, 0, NAN, 3]),
        ("where(a > 0, a, b)", [0, 1, 4, NAN, 2]),
        ("where(a, nan, 7)", [7, NAN, NAN, NAN, NAN]),
        ("bit(a, 2)", [0, 0, 1, NAN, 1]),
        ("band_mean(a, b)", [0, 1.5, 4, 3, 0]),
        ("band_median(a, b, 1)", [0, 1, 2.5, 2, 1]),
        ("\n a\t+\n1 ", [1, 2, 5, NAN, -1]),
    ],
)
def test_by_hand(text, expected):
    np.testing.assert_allclose(computed(text, a=A, b=B), expected, rtol=1e-15)


def test_unsigned_bands_do_not_wrap():
    red, nir = np.array([[200], [100]], np.uint8)
    assert computed("(nir - red) / (nir + red)", red=red, nir=nir) == -1 / 3


def test_every_bit_of_a_quality_band():
    flags = np.random.default_rng(0).integers(-(2**31), 2**32, 500)
    for place in range(32):
        np.testing.assert_array_equal(computed(f"bit(q, {place})", q=flags), flags >> place & 1)


def test_a_single_precision_value_equals_the_number_that_it_was_written_as():
    assert computed("(r == 0.3) + (r > 0.3)", r=np.float32([0.3])) == 1
    assert computed("r > 0.3", r=np.float32([0.3])) == 0


def test_any_name_can_be_used():
    columns = {"yield": [6], "plot (m²) & x": [3], "µ": [1], "nan": [10], "x": [100]}
    assert computed("yield / `plot (m²) & x` + µ + `nan` + x", **columns) == 113


@pytest.mark.parametrize(
    ("text", "place", "said"),
    [
        ("", 1, "empty"),
        ("a + c", 5, "'c' names nothing"),
        ("`a` + `é é` ^ 2", 13, "Write **"),
        ("(a + (b)", 1, "never closed"),
        ("a + b)", 6, "never opened"),
        ("a + * b", 5, "missing beside"),
        ("a & b +", 7, "missing beside"),
        ("2 a", 3, "missing beside"),
        ("a > 1 and b", 7, "Write &"),
        ("a = 1", 3, "Write =="),
        ("a == 'clay'", 6, "no text"),
        ("a & 8", 5, "bit(value, n)"),
        ("~a > 1", 1, "brackets"),
        ("1 + slop(a)", 5, "Did you mean slope"),
        ("where(a, b)", 1, "where(test, a, b)"),
        ("band_max()", 1, "band_max(bands)"),
        ("focal_mean(a, 4)", 15, "odd number from 1"),
        ("focal_mean(a, 257)", 15, "odd number"),
        ("bit(a, b)", 8, "whole number"),
        ("month(a)", 1, "needs a date"),
        ("1e999", 1, "too large"),
        ("a, b", 1, "no value"),
        ("log(*a)", 5, "no value"),
        ("a.real", 2, "cannot stand here"),
        ("slope(slope(slope(slope(slope(a)))))", 1, "limit is 4"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, place, said):
    with pytest.raises(WealdError, match=f"at character {place} of .*{re.escape(said)}"):
        computed(text, a=A, b=B)


WORDS = ["a", "b", "1", "nan", "log", "where", "band_std", "bit", "(", ")", "(", ")", ",", "`"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*WORDS, *"+-*/<&|~", "**", "=="]) | st.text(max_size=1)))
def test_any_text_is_computed_or_refused(words):
    try:
        values = computed(" ".join(words), a=A, b=B)
    except WealdError as error:
        assert "at character" in error.text
    else:
        assert values.shape == (5,)
        assert not np.isinf(values).any()


def test_a_long_chain_grows_by_a_step_for_each_sign():
    chain = tuple((f"v{i + 1}", f"v{i} * v{i}") for i in range(2_000))
    assert len(Formulas(chain, names={"v0": ("v0",)}).program.steps) == 4_001


def test_the_limits_themselves_are_allowed():
    assert computed("+".join("a" * limits.MAX_EXPRESSION_DEPTH), a=[1]) == 100
    assert computed("a".ljust(limits.MAX_EXPRESSION_LENGTH), a=[1]) == 1
    assert computed("(" * 100 + "a" + ")" * 100, a=[1]) == 1
