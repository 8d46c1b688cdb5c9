import datetime as dt

import openpyxl
import pandas as pd
import pytest

from tests.data.frames import read_features
from weald.data.writing import write_features
from weald.errors import WealdError, WealdWarning


def save(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_as_people_lay_it_out(tmp_path):
    rows = [
        ["Survey 2024"],
        [],
        [None, "code ", "rain", "day", 2020],
        [None, "00420", 1.234, dt.date(2024, 1, 31), 3],
        [],
        [None, 17, "NA", "2024-02-01", "4"],
    ]
    frame = read_features(save(tmp_path / "A.XLSX", notes=[["Read"], ["me"]], plots=rows, empty=[]))
    assert frame.fillna({"rain": -1}).to_dict("list") == {
        "code": ["00420", "17"],
        "rain": [1.234, -1],
        "day": [dt.date(2024, 1, 31), dt.date(2024, 2, 1)],
        "2020": [3, 4],
    }


def test_several_tables_need_a_choice(tmp_path):
    path = save(tmp_path / "a.xlsx", old=[["a", "b"], [1, 2]], new=[["a", "b"], [3, 4]])
    with pytest.raises(WealdError, match=r"several sheets.*'old', 'new'"):
        read_features(path)
    assert read_features(f"{path}::New")["a"].tolist() == [3]
    with pytest.raises(WealdError, match="would lose its sheet 'old'"):
        write_features(pd.DataFrame({"a": [1]}), f"{path}::new")


def test_text_stays_text(tmp_path):
    text = ["=1+1", "00420", "{=A1}", "mailto:someone", "<r>x</r>"]
    write_features(pd.DataFrame({"=name": text}), tmp_path / "a.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(t, "s") for t in ["=name", *text]]


@pytest.mark.parametrize("column", [range(1_048_576), ["x" * 32_768]])
def test_what_excel_would_cut_is_refused(tmp_path, column):
    with pytest.raises(WealdError, match=r"limit is .*\.parquet"):
        write_features(pd.DataFrame({"a": column}), tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "note",
    [[["Source: survey"]], [[], ["Provisional"], ["Ask us"]], [[], [None, "Note:", "in mm"]]],
)
def test_a_note_below_the_table_is_left_out_and_reported(tmp_path, note):
    rows = [["plot", "rain", "n"], [1, 2.5, 3], [2, 3.5, 4], [3, None, None]]
    with pytest.warns(WealdWarning, match="note below the table"):
        frame = read_features(save(tmp_path / "a.xlsx", plots=rows + note))
    assert frame["plot"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "note",
    [
        [["Values in mg per litre"]],
        [[], ["a", "estimated from plots"], ["b", "provisional"]],
        [[None, "* preliminary"]],
        [[], ["Compiled by J. Smith", None, 2021]],
    ],
)
def test_a_short_note_below_named_rows_is_left_out(tmp_path, note):
    rows = [["site", "rain", "n", "soil"], *([f"S{n}", n / 2, n, "clay"] for n in range(4))]
    with pytest.warns(WealdWarning, match="note below the table"):
        frame = read_features(save(tmp_path / "a.xlsx", plots=rows + note))
    assert frame["n"].tolist() == [0, 1, 2, 3]


def test_dashes_for_units_are_no_row(tmp_path):
    rows = [["site", "rain"], [None, "-"], ["a", 2.5]]
    assert read_features(save(tmp_path / "a.xlsx", plots=rows))["rain"].tolist() == [2.5]


def test_a_sheet_of_text_settles_its_own_decimal_mark(tmp_path):
    rows = [["area", "rain"], ["8.818", "2,5"], ["1.970", "3,25"]]
    with pytest.warns(WealdWarning, match="thousands separator"):
        assert read_features(save(tmp_path / "a.xlsx", plots=rows))["area"].tolist() == [8818, 1970]
    rows[1][0] = 8.818
    assert read_features(save(tmp_path / "b.xlsx", plots=rows))["area"].tolist() == [8.818, 1.97]


def test_a_workbook_that_is_cut_short_is_refused(tmp_path):
    whole = save(tmp_path / "a.xlsx", plots=[["a", "b"], *[[1, 2]] * 500]).read_bytes()
    for end in (0, 100, len(whole) // 2, -30, -3):
        (tmp_path / "a.xlsx").write_bytes(whole[:end])
        with pytest.raises(WealdError, match="not a readable workbook"):
            read_features(tmp_path / "a.xlsx")
