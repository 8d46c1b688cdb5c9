"""Every kind of column and table that a forest can be given."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from weald.errors import WealdError
from weald.schema.encoding import Schema
from weald.schema.labels import category_label

NAN = np.nan
DAY = 86_400
DATES = [dt.date(1970, 1, 2), None, dt.date(1500, 1, 1)]
SECONDS = [DAY, NAN, (dt.date(1500, 1, 1) - dt.date(1970, 1, 1)).days * DAY]


def arrow(values, kind=None):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, kind)))


def polars(frame):
    return pl.from_arrow(pa.Table.from_pandas(frame))


FORMS = [pd.DataFrame, pa.Table.from_pandas, polars]
NUMBERS = {
    "float": (pd.Series([1.5, NAN, -2]), [1.5, NAN, -2]),
    "half": (pd.Series([1.5, NAN, -2], dtype="float16"), [1.5, NAN, -2]),
    "int": (pd.Series([2**40 + 1, 0, -2]), [2**40 + 1, 0, -2]),
    "uint8": (pd.Series([255, 0, 1], dtype="uint8"), [255, 0, 1]),
    "Int64": (pd.Series([2**40 + 1, None, -2], dtype="Int64"), [2**40 + 1, NAN, -2]),
    "Float32": (pd.Series([1.5, None, -2], dtype="Float32"), [1.5, NAN, -2]),
    "bool": (pd.Series([True, False, True]), [1, 0, 1]),
    "boolean": (pd.Series([True, None, False], dtype="boolean"), [1, NAN, 0]),
    "object bool": (pd.Series([True, None, False]), [1, NAN, 0]),
    "object": (pd.Series([1, None, 2.5], dtype=object), [1, NAN, 2.5]),
    "empty": (pd.Series([None] * 3), [NAN] * 3),
    "arrow null": (arrow([None] * 3), [NAN] * 3),
    "arrow int": (arrow([1, None, 3]), [1, NAN, 3]),
    "arrow bool": (arrow([True, None, False]), [1, NAN, 0]),
    "decimal": (pd.Series([Decimal("1.25"), None, Decimal(3)]), [1.25, NAN, 3]),
    "arrow decimal": (arrow([Decimal("1.25"), None, Decimal(3)]), [1.25, NAN, 3]),
    "date": (pd.Series(DATES), SECONDS),
    "date32": (arrow(DATES), SECONDS),
    "date64": (arrow(DATES, pa.date64()), SECONDS),
    "datetime64[s]": (pd.Series(DATES, dtype="datetime64[s]"), SECONDS),
    "datetime64[ns]": (
        pd.Series(["1970-01-01 00:00:01.5", None, "1969-12-31"], dtype="datetime64[ns]"),
        [1.5, NAN, -DAY],
    ),
    "zoned": (
        pd.Series(["1970-01-01 01:00", None, "1970-01-02"], dtype="datetime64[us, Europe/Paris]"),
        [0, NAN, DAY - 3600],
    ),
    "timestamp": (arrow([1000, None, -500], pa.timestamp("ms", "Asia/Tokyo")), [1, NAN, -0.5]),
    "time": (pd.Series([dt.time(1), None, dt.time(0, 0, 1, 500_000)]), [3600, NAN, 1.5]),
    "arrow time": (arrow([dt.time(1), None, dt.time(0, 0, 1, 500_000)]), [3600, NAN, 1.5]),
    "timedelta": (pd.Series(pd.to_timedelta(["1D", None, "-1.5s"])), [DAY, NAN, -1.5]),
    "timedelta[ns]": (pd.Series(["1D", None, "-1.5s"], dtype="m8[ns]"), [DAY, NAN, -1.5]),
    "timestamp[ns]": (arrow([10**9, None, 0], pa.timestamp("ns")), [1, NAN, 0]),
    "duration": (arrow([1000, None, -500], pa.duration("ms")), [1, NAN, -0.5]),
}
SOILS = ["sand", None, "clay", "loam", "sand"]
TEXTS = {
    "str": pd.Series(SOILS),
    "object": pd.Series(SOILS, dtype=object),
    "string": pd.Series(SOILS, dtype="string"),
    "category": pd.Series(pd.Categorical(SOILS, ["sand", "peat", "loam", "clay"])),
    "arrow": arrow(SOILS),
    "dictionary": arrow(SOILS, pa.dictionary(pa.int8(), pa.string())),
    "spaces": pd.Series([" sand", " ", "clay\t", "loam", "sand "]),
}
VECTORS = {
    "lists": pd.Series([[1, 0, 0, 1], None, [0, 1, 1, 1]]),
    "arrays": pd.Series([np.array([1.0, 0, 0, 1]), None, np.array([0.0, 1, 1, 1])]),
    "arrow": arrow([[1, 0, 0, 1], None, [0, 1, 1, 1]]),
    "fixed": arrow([[1, 0, 0, 1], None, [0, 1, 1, 1]], pa.list_(pa.int8(), 4)),
    "bits": pd.Series(["1001", None, "0111"]),
    "arrow bits": arrow(["1001", None, "0111"]),
    "bytes": pd.Series([b"\1\0\0\1", None, b"\0\1\1\1"]),
    "arrow bytes": arrow([b"\1\0\0\1", None, b"\0\1\1\1"]),
}


def in_form(form, **columns):
    table = form(pd.DataFrame(columns))
    return table.replace_schema_metadata() if isinstance(table, pa.Table) else table


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", NUMBERS)
def test_numbers_dates_and_times_share_their_scales(kind, form):
    values, expected = NUMBERS[kind]
    for table in (in_form(form, a=values), in_form(form, a=values, b=["x", "y", "x"])):
        schema = Schema.learn(table)[0]
        assert schema.categories[0] is None
        np.testing.assert_array_equal(schema.encode(table)[:, 0], expected)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", TEXTS)
def test_text_becomes_sorted_categories(kind, form):
    table = in_form(form, soil=TEXTS[kind])
    schema = Schema.learn(table)[0]
    assert schema.categories == (("clay", "loam", "sand"),)
    np.testing.assert_array_equal(schema.encode(table)[:, 0], [2, NAN, 0, 1, 2])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", VECTORS)
def test_a_vector_gives_a_variable_for_each_position(kind, form):
    table = in_form(form, a=[7, 8, 9], v=VECTORS[kind], z=[4, 5, 6])
    schema = Schema.learn(table)[0]
    assert schema.names == ("a", "v_0", "v_1", "v_2", "v_3", "z")
    expected = [[7, 1, 0, 0, 1, 4], [8, NAN, NAN, NAN, NAN, 5], [9, 0, 1, 1, 1, 6]]
    np.testing.assert_array_equal(schema.encode(table), expected)


@pytest.mark.parametrize("wrong", [[1, 2], [1], 5, "10a1", "101", b"abc", list("abcd")], ids=str)
def test_a_wrong_vector_is_named_by_column_and_row(wrong):
    schema = Schema.learn(pd.DataFrame({"v": VECTORS["lists"]}))[0]
    with pytest.raises(WealdError, match=r"row 2 of column 'v' is no vector of 4 numbers"):
        schema.encode(pd.DataFrame({"v": [[1, 2, 3, 4], wrong]}))


@pytest.mark.parametrize(
    "spellings",
    [
        ("3", 3, 3.0, "3.0", " 3.00 ", np.uint8(3), np.float32(3), Decimal("3.0"), b"3"),
        ("0.1", 0.1, np.float32(0.1), Decimal("0.10")),
        ("0", 0, -0.0),
        ("00420", " 00420"),
        ("For\u00eat", "Fore\u0302t"),
        ("True", True, np.True_),
        ("2024-01-31", dt.date(2024, 1, 31), pd.Timestamp("2024-01-31")),
    ],
    ids=lambda spellings: ascii(spellings[0]),
)
def test_a_category_has_one_spelling(spellings):
    assert set(map(category_label, spellings)) == {spellings[0]}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (pd.Series([10, 9]), ("9", "10")),
        (pd.Series([True, False]), ("False", "True")),
        (pd.Series([0.2, 0.1], dtype="float32"), ("0.1", "0.2")),
        (pd.Series([0.2, 0.1], dtype="Float32"), ("0.1", "0.2")),
        (pd.Series([2**60 + 1, 2**60]), (str(2**60), str(2**60 + 1))),
        (pd.Series([2**60 + 1, 2**60, None], dtype="Int64"), (str(2**60), str(2**60 + 1))),
    ],
    ids=["int", "bool", "float32", "Float32", "long", "long with blanks"],
)
def test_declared_categories_do_not_depend_on_the_other_columns(form, values, labels):
    tables = [in_form(form, a=values, b=0.5), in_form(form, a=values, b=0.5, note="text")]
    schema = Schema.learn(tables[0], ["a"])[0]
    assert schema.categories[0] == Schema.learn(tables[1], ["a"])[0].categories[0] == labels
    for table in tables:
        assert schema.encode(table)[:2, 0].tolist() == [1, 0]


@pytest.mark.parametrize("declared", ["b", ["b"], [1], [-1], np.array([False, True])], ids=str)
def test_categories_are_declared_by_name_number_or_mask(declared):
    schema = Schema.learn(pd.DataFrame({"a": [1, 2], "b": [14.0, 5.0]}), declared)[0]
    assert schema.categories == (None, ("5", "14"))
    for given in (["14", "5.0", "6", ""], np.array([14, 5, 6, NAN]), [14, "5", "x", None]):
        np.testing.assert_array_equal(schema.encode_column(1, given)[0], [1, 0, NAN, NAN])


@pytest.mark.parametrize(
    "rows",
    [
        [[1.5, "oak"], [None, "ash"]],
        np.array([[1.5, "oak"], [NAN, "ash"]], object),
        np.array([["1.5", "oak"], ["", "ash"]]),
    ],
    ids=["lists", "objects", "text"],
)
def test_rows_of_mixed_values(rows):
    schema = Schema.learn(rows)[0]
    assert (schema.categories, schema.is_named) == ((None, ("ash", "oak")), False)
    np.testing.assert_array_equal(schema.encode(rows), [[1.5, 1], [NAN, 0]])


def test_masked_cells_are_missing():
    rows = np.ma.masked_equal([[1, -9999], [3, 4]], -9999)
    np.testing.assert_array_equal(Schema.learn(rows)[0].encode(rows), [[1, NAN], [3, 4]])


@pytest.mark.parametrize("form", [sparse.coo_array, sparse.csc_matrix, sparse.lil_array])
def test_a_sparse_matrix_stays_sparse(form):
    matrix = form(sparse.coo_array(([1, 2, 2**30 + 1], ([0, 0, 1], [1, 1, 0]))))
    encoded = Schema.learn(matrix)[0].encode(matrix)
    assert (encoded.format, encoded.toarray().tolist()) == ("csr", [[0, 3], [2**30 + 1, 0]])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("extra", [0.5, "text"])
def test_columns_are_found_by_name(form, extra):
    schema = Schema.learn(pd.DataFrame({"a": [1], "b": [2]}))[0]
    assert schema.encode(in_form(form, c=[extra], b=[2], a=[1])).tolist() == [[1, 2]]


@pytest.mark.parametrize("kind", NUMBERS)
def test_one_row_is_encoded_as_it_is_among_many(kind):
    frame = pd.DataFrame(TEXTS)[:3].assign(a=NUMBERS[kind][0]).iloc[[0, 1, 2] * 4]
    for names in (["a", "str"], list(frame)):
        schema = Schema.learn(frame[names])[0]
        rows = [schema.encode(frame.iloc[[row], ::-1])[0] for row in range(3)]
        np.testing.assert_array_equal(rows, schema.encode(frame)[:3])


def test_the_callers_table_is_left_alone():
    frame = pd.DataFrame({name: values for name, (values, _) in NUMBERS.items()} | VECTORS)
    frame["soil"], frame.index = TEXTS["spaces"], [5, 5, 1]
    before = frame.copy(deep=True)
    Schema.learn(frame)[0].encode(frame)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("data", "declared", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), None, "More than one column is called 'a'"),
        (pd.DataFrame({"a": [1.0, 2.0, "high", 4.0]}), None, "row 3 of column 'a' holds 'high'"),
        (pd.DataFrame({"a": [1j]}), None, "Complex data"),
        (pd.DataFrame({"a": [1]}), ["b"], "gives 'b'"),
        (pd.DataFrame({"a": [1]}), [True, False], "mask"),
        ([[1, 2], [3]], None, "rows differ in length"),
        (np.zeros(3), None, "Expected 2D"),
        (sparse.eye_array(3), [0], "sparse matrix cannot hold categorical"),
    ],
)
def test_tables_that_cannot_be_read_are_refused(data, declared, message):
    with pytest.raises(WealdError, match=message):
        Schema.learn(data, declared)[0].encode(data)


def test_a_column_of_other_objects_is_named():
    frame = pd.DataFrame({"shape": [object(), object()]})
    with pytest.raises(TypeError, match="'shape' holds neither numbers nor text"):
        Schema.learn(frame)[0].encode(frame)


@pytest.mark.parametrize("kind", ["int32", ">f8", "bool", "Int64", "Float32", "int64[pyarrow]"])
def test_many_numbers_beside_text_and_vectors_keep_their_places(kind):
    random = np.random.default_rng(0)
    numbers = random.integers(2 if kind == "bool" else 99, size=(30, 40))
    frame = pd.DataFrame(numbers).add_prefix("n").astype(kind)
    expected, soil = numbers.astype(float), random.integers(3, size=30)
    if not isinstance(frame["n7"].dtype, np.dtype):
        frame.loc[4, "n7"], expected[4, 7] = pd.NA, NAN
    frame.insert(20, "soil", np.array(["clay", "loam", "sand"])[soil])
    frame.insert(3, "pair", [[row, -row] for row in range(30)])
    expected = np.insert(np.insert(expected, 20, soil, 1), [3, 3], np.outer(range(30), [1, -1]), 1)
    schema, matrix = Schema.learn(frame)
    np.testing.assert_array_equal(matrix, expected)
    assert schema.names[2:6] == ("n2", "pair_0", "pair_1", "n3")
    np.testing.assert_array_equal(schema.encode(frame.iloc[:, ::-1]), expected)
    assert np.flatnonzero(Schema.learn(frame, ["n30"])[0].levels).tolist() == [22, 33]
