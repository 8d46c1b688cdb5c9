"""Delimited files as other programs write them: their quotes, spaces, notes and packing."""

import bz2
import csv
import gzip
import lzma
import random
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.data.frames import iter_features
from tests.data.test_delimited import CLEAN, EXPECTED, SEMICOLONS, values
from weald.data import features
from weald.data.formats import delimited
from weald.data.writing import write_features
from weald.errors import WealdError, WealdWarning

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("separator", "\t|")
@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize(("rows", "first"), [(100, 20), (100, 0), (1000, 900)])
@pytest.mark.parametrize(
    "odd",
    [
        ('"Big Tree', '5" pipe'),
        ('"Big Tree', 'pipe 5"'),
        ('"Big Tree', "none"),
        ('"Big" Tree', '"Old Oak"'),
        ('"Big Tree', '"Old Oak'),
        ('"', '"'),
    ],
)
def test_stray_quotes_in_unquoted_rows_are_text(read, separator, column, rows, first, odd):
    table = [[f"a{n}", f"place {n}", f"c{n}"] for n in range(rows)]
    table[first][column], table[first + 40][column] = odd
    frame = read("".join(separator.join(row) + "\n" for row in [list("abc"), *table]), "a.txt")
    assert frame.to_numpy().tolist() == table


@pytest.mark.parametrize("separator", "\t,;")
def test_a_spreadsheet_quotes_only_what_needs_it_however_far_down(read, tmp_path, separator):
    table = [["x", "y", "z"]] * 20_000 + [["two\nlines", 'a "b"', f"c{separator}d"]]
    with (tmp_path / "a.txt").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([list("abc"), *table])
    assert features.read_features(tmp_path / "a.txt").frame.to_numpy().tolist() == table


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n1,x\n2,"Big\n3,y\n4,5" pipe\n', "Line 3 .* never closed"),
        ('a,b,c\n1,"Big,1\n2,x,2\n3,y,3\n4,5",4\n', "Line 2 .* never closed"),
        ('"a","b"\n"x",1\n"y,2\n"z",3\n', "Line 3 .* never closed"),
        ('"a"\t"b"\n1\t"x"\n2\t"y"\n3\t"cut sho', "Line 4 .* never closed"),
        ('"a","b"\n1,"x"\n2,"say "hi" now"\n', "Line 3 .* inside a quoted cell"),
        ('a\tb\n1\t"x\ty"\n2\t"Big\n3\tz\n', "Line 3 .* never closed"),
    ],
)
def test_a_stray_quote_among_real_ones_is_refused(read, content, message):
    with pytest.raises(WealdError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("separator", "quote"), [*((mark, '"') for mark in "\t ,;"), ("\t", ""), (" ", "")]
)
@pytest.mark.parametrize("labels", [["1", "2", "3"], ["p", "q", "r"]])
def test_r_write_table_has_row_names_first(tmp_path, separator, quote, labels):
    rows = ["'cover' 'height' 'trees'", "'{}' 'Forêt' 1234.5 3", "'{}' 'heath' -0.25 NA"]
    text = "\n".join([*rows, "'{}' 'bog' 7 12\n"]).format(*labels)
    (tmp_path / "r.txt").write_bytes(text.replace("'", quote).replace(" ", separator).encode())
    found = features.read_features(tmp_path / "r.txt")
    assert found.identifiers == ("column_1",)
    assert list(map(str, found.frame.pop("column_1"))) == labels
    assert values(found.frame) == EXPECTED


@pytest.mark.parametrize(
    ("separator", "quote", "labels"),
    [("\t", '"', "123"), ("\t", "", "123"), ("\t", '"', "pqr"), (";", '"', "123")],
)
def test_r_write_table_with_a_blank_last_column(read, separator, quote, labels):
    text = "'y' 'x' 'note'\n'{}' 1.5 7 \n'{}' 2.5 8 \n'{}' 3.5 9 \n".format(*labels)
    frame = read(text.replace("'", quote).replace(" ", separator), "r.txt")
    assert (frame["y"].tolist(), frame["x"].tolist()) == ([1.5, 2.5, 3.5], [7, 8, 9])
    assert frame["note"].isna().all()


def test_a_tab_after_each_row_is_told_from_row_names_or_refused(read):
    assert values(read("y\tx\n1.5\t7\t\n2.5\t8\t\n")) == {"y": [1.5, 2.5], "x": [7, 8]}
    for name, first, second in [("y", "p", "q"), ("plot_id", 1, 2)]:
        rows = f"{first}\t7\t\n{second}\t8\t\n"
        with pytest.raises(WealdError, match=r"tab before the header.*tab after the header"):
            read(f"{name}\tx\n{rows}")
        assert values(read(f"\t{name}\tx\n{rows}"))[name] == [7, 8]
        assert values(read(f"{name}\tx\t\n{rows}"))["x"] == [7, 8]


def test_r_write_table_escapes_quotes_and_keeps_spaces_in_them(read):
    frame = read('"a b" "n"\n"1" "open  water" 1\n"2" "a \\"big\\" tree" 2\n', "r.txt")
    assert frame["a b"].tolist() == ["open  water", 'a "big" tree']


def test_a_bare_na_among_quoted_words_is_missing(read, tmp_path):
    frame = read('"","cover","x"\n"1","forest",1e-04\n"2",NA,NA\n"3","NA",Inf\n"4","",2\n')
    assert values(frame)["cover"] == ["forest", None, "NA", None]
    assert features.read_features(tmp_path / "table.csv").identifiers == ("column_1",)
    assert values(read('a;b\n"x";1,5\nNA;2,5\n'))["a"] == ["x", None]
    assert values(read('"a","b"\nEU,1\nNA,2\n'))["a"] == ["EU", "NA"]
    assert values(read('a,b\n"Asia, East",1\nNA,2\n'))["a"] == ["Asia, East", "NA"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize("other", ["forest", "a;b", 'a"b', "a, b"])
def test_the_word_na_and_a_blank_come_back_from_an_output(tmp_path, suffix, other):
    table = {"cover": [other, "NA", None], "n": [1, 2, 3]}
    write_features(pd.DataFrame(table), tmp_path / f"a{suffix}")
    assert values(features.read_features(tmp_path / f"a{suffix}").frame) == table


@pytest.mark.parametrize(
    "content",
    [
        "Plot survey results\n\ncover height trees\n----- --- ---\n"
        "Forêt 1234.5 3\nheath -0.25 NA\nbog 7 12\n",
        "  cover   height  trees \r\n  Forêt  1234.50      3\r\n  heath    -0.25     NA\r\n"
        "    bog        7     12  \r\n",
        "Plot survey\n\n# one, two\ncover height trees\nForêt 1234,5 3\nheath  -0,25  .\nbog 7 12",
        'cover    height   trees\n"Forêt"  1234.5   3\n"heath"  -0.25    NA\n"bog"    7   12\n',
    ],
)
def test_columns_that_spaces_align(read, content):
    assert values(read(content, "a.dat")) == EXPECTED


@pytest.mark.parametrize("separator", " ,")
def test_numpy_writes_its_header_as_a_comment(tmp_path, separator):
    np.savetxt(tmp_path / "a.txt", [[1.5, 2], [3, 4]], delimiter=separator, header=f"a{separator}b")
    assert values(features.read_features(tmp_path / "a.txt").frame) == {"a": [1.5, 3], "b": [2, 4]}


def test_aligned_values_may_hold_single_spaces(read):
    frame = read(
        "land cover   x  y\nopen water   1  2\nheath        3  4\nraised bog   5  6\n", "a.txt"
    )
    assert values(frame)["land cover"] == ["open water", "heath", "raised bog"]
    with pytest.raises(WealdError, match=r"Line 2 .* 4 cells"):
        read("cover       x y\nopen water 1 2\nwet heath  3 4\n", "a.txt")


def test_a_refusal_leaves_nothing_with_arrows_threads(read):
    with pytest.raises(WealdError, match="Line 2"):
        read("a,b,c\n1,2\n" + "1,2,3\n" * 500_000)
    delimited._wait_for_arrow()
    assert not delimited._lent


def test_a_gap_in_aligned_columns_is_refused(read):
    with pytest.raises(WealdError, match=r"Line 5 .* 2 cells"):
        read("a  b  c\n1  2  3\n4  5  6\n7  8  9\n1     3\n", "a.txt")


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
@pytest.mark.parametrize(
    "cells", [["name", "Plot 1", "Plot 2"], ["land cover", "open water", "wet heath"]]
)
def test_words_in_one_column_are_not_split(read, name, cells):
    assert values(read("\n".join(cells), name)) == {cells[0]: cells[1:]}


NOTES = [
    "Source: field survey\n",
    "\nSource: field survey, 2024\n",
    "Source: Smith, Jones, and others\n",
    ",,\nHeights are in metres,,\nContact the office,,\n",
    "Heights were measured in the spring\n",
    "\nProvisional\n\n",
    '\n"Note: heights, in metres"\n* estimated from photographs',
    "(3 rows)\n",
]


@pytest.mark.parametrize("note", NOTES)
def test_a_note_below_the_table_is_left_out_and_reported(read, tmp_path, note):
    with pytest.warns(WealdWarning, match="note below the table"):
        assert values(read(CLEAN + note)) == EXPECTED
    with pytest.warns(WealdWarning, match="note below the table"):
        assert sum(map(len, iter_features(tmp_path / "table.csv", batch_rows=2))) == 3
    with pytest.warns(WealdWarning, match="note below the table"):
        assert values(read(SEMICOLONS + note.replace(",,", ";;"))) == EXPECTED


@pytest.mark.parametrize(
    "last", ["fe", "Saint Kitts and Nev", "fen,1", "\nfen,wet", "\nfen,1", "12", "fen,1,2,3"]
)
@pytest.mark.parametrize("note", ["", "\n\nSource: survey\n"])
def test_a_broken_last_row_is_no_note(read, last, note):
    warnings.filterwarnings("ignore", "The note below")
    with pytest.raises(WealdError, match=r"Line [56] .* cells"):
        read(CLEAN + last + note)


@pytest.mark.parametrize("mark", ",;")
@pytest.mark.parametrize("between", [0, 1])
def test_stray_quotes_on_nearby_lines_swallow_no_row(read, mark, between):
    rows = ["n,place,rain", "1,fen,20", '2,"Old Mill,30', *["3,bog,"] * between, '4,Pipe 5",50']
    with pytest.raises(WealdError, match=r"Line 3 .* opens a quote"):
        read("\n".join(rows).replace(",", mark))
    address = 'n,place,rain\n1,fen,20\n2,"Old Mill, Leeds\nYorkshire, UK",30\n'
    assert values(read(address.replace(",", mark)))["rain"] == [20, 30]


def test_a_last_row_with_blanks_or_several_lines_is_no_note(read):
    assert values(read(CLEAN + "fen,,\n"))["cover"][-1] == "fen"
    assert values(read('n,a,b\n1,x,y\n2,x,y\n3,x,"one\n\nNote: two"\n'))["b"][-1].endswith("two")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    "cell", ["POINT (3 4)", "LINESTRING (0 0, 1 1, 2 2, 3 3)", "Flooded, so not seen.", "Note: wet"]
)
def test_a_last_row_with_one_cell_is_no_note(tmp_path, suffix, cell):
    is_shape = cell.endswith(")")
    last = ["POINT (1 2)" if is_shape else "dry"] * 3 + [cell]
    table = pd.DataFrame({"n": [1.5, 2.5, 3.5, None], "m": [4, 5, 6, None], "last": last})
    for order in (table, table.iloc[:, ::-1])[: 1 + is_shape]:
        write_features(order, path := tmp_path / f"{order.columns[0]}{suffix}")
        assert list(map(str, features.read_features(path).frame["last"])) == last


PACKERS = {
    ".gz": gzip.compress,
    ".BZ2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_packed_file_is_read_whole_or_refused(read, suffix):
    assert values(read(PACKERS[suffix](CLEAN.encode("utf-16")), f"a.csv{suffix}")) == EXPECTED
    packed = PACKERS[suffix]("".join(f"{n},{n * n}\n" for n in range(5000)).encode())
    for end in (5, len(packed) // 3, len(packed) // 2, -8, -1):
        with pytest.raises(WealdError, match=r"a\.csv.* whole"):
            read(packed[:end], f"a.csv{suffix}")


@pytest.mark.parametrize("seed", range(40))
def test_any_table_that_the_csv_module_writes_comes_back(tmp_path, seed):
    rng = random.Random(seed)
    words = [
        "x",
        "open water",
        "a, b",
        "a;b",
        '5" pipe',
        '"q"',
        "one\ntwo",
        "p|q",
        "C:\\dir",
        "it's",
    ]
    width = rng.randrange(1, 5)
    rows = [[n, *rng.choices(words, k=width)] for n in range(rng.randrange(3, 300))]
    with (tmp_path / "a.txt").open("w", newline="") as file:
        writer = csv.writer(file, delimiter=rng.choice(",;\t|"), quoting=rng.randrange(3))
        writer.writerows([list("abcde"[: width + 1]), *rows])
    assert features.read_features(tmp_path / "a.txt").frame.to_numpy().tolist() == rows
