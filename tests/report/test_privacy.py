"""What is made to be passed on shows no single row."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

import weald
from weald.model.squares import by_square
from weald.tasks.scoring import curves


def test_no_output_quotes_a_name_a_rare_category_or_a_place(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"lon": rng.uniform(10, 11, 300), "lat": rng.uniform(50, 51, 300)})
    table.loc[0] = 12.3457, 53.4568
    table["e"], table["n"] = table.lon, table.lat
    table["owner"] = [f"Owner {max(n, 1)}" for n in range(300)]
    table["kind"] = ["Castle"] * 4 + ["flat", "house"] * 148
    table["price"] = table.lon + table.lat + (table.kind == "flat")
    weald.train(table, "price", tmp_path, xy="lon,lat", crs=4326, trees=5)
    files = [tmp_path / "report.html", tmp_path / "diagnostics.json", *tmp_path.glob("tables/*")]
    shown = "".join(file.read_text(encoding="utf-8") for file in files)
    assert "Errors in the spatial test" in shown and "<image" not in shown.split("Errors in")[0]
    for secret in ("Owner", "Castle", "12.3456", "12.3457", "53.4568", "53.4567", "to 12.35"):
        assert secret not in shown
    with zipfile.ZipFile(tmp_path / "model.weald") as model:
        assert not any(b"Owner" in model.read(name) for name in model.namelist())


@pytest.mark.parametrize("rows", [8, 60, 2_000])
def test_a_square_holds_the_mean_of_five_rows_or_more(rows):
    rng = np.random.default_rng(rows)
    places, errors = rng.random((rows, 2)) ** 4, rng.normal(size=rows)
    places[0] = np.nan
    squares = by_square(places, errors, {}, False)
    assert len(squares.corners) and squares.size >= 1 / 30
    for corner, error in zip(squares.corners, squares.errors, strict=True):
        inside = ((corner <= places) & (places < corner + squares.size)).all(axis=1)
        assert inside.sum() >= 5 and error == pytest.approx(errors[inside].mean())


def test_curves_agree_with_scikit_learn_and_bins_hold_five_rows_or_more():
    rng = np.random.default_rng(0)
    chance = (rng.random(3_000) ** 3).round(2)
    observed, shares = (rng.random(3_000) > chance).astype(int), np.c_[chance, 1 - chance]
    (curve,) = curves.roc_curves(observed, shares, ["a", "b"], 0)
    false, true, _ = roc_curve(observed, chance, pos_label=0, drop_intermediate=False)
    points = set(zip(curve["false_positive_rate"], curve["sensitivity"], strict=True))
    assert {(0, 0), (1, 1)} < points <= set(zip(false, true, strict=True))
    bins = curves.calibration_of_classes(observed, shares, 0)
    assert sum(each["rows"] for each in bins) == 3_000
    assert np.mean([each["low"] <= each["predicted"] <= each["high"] for each in bins]) > 0.8
    assert sum(each["rows"] * each["observed"] for each in bins) == pytest.approx(
        sum(observed == 0)
    )
    for rows in (4, 7, 23):
        sizes = [
            each["rows"] for each in curves.calibration_of_numbers(chance[:rows], chance[:rows])
        ]
        assert min(sizes, default=5) >= 5 and sum(sizes) == (rows if rows > 4 else 0)
