import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import tree

from weald import RandomForestClassifier, RandomForestRegressor, WealdError
from weald.plots import ImportanceDisplay, OutOfBagCurveDisplay, export_text, plot_tree

ONE_FULL_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_out_of_bag_curves_share_axes(numbers):
    forest = RandomForestClassifier(40, oob_score=True, random_state=0).fit(*numbers)
    first = OutOfBagCurveDisplay.from_estimator(forest, by_class=True)
    for line, column in zip(first.lines_, forest.oob_curve().columns[1:], strict=True):
        assert_allclose(line.get_xydata(), forest.oob_curve()[["trees", column]])
    OutOfBagCurveDisplay.from_estimator(forest, name="again", ax=first.ax_, tree_error=False)
    legend = [text.get_text() for text in first.ax_.get_legend().texts]
    assert legend == ["forest", "single trees", "class 0", "class 1", "class 2", "again"]
    with pytest.raises(WealdError, match="oob_score=True"):
        OutOfBagCurveDisplay.from_estimator(RandomForestClassifier(2).fit(*numbers))


def test_importance_ranks_the_variables(fields):
    table, crop = fields
    forest = RandomForestRegressor(10, random_state=0).fit(table, crop)
    display = ImportanceDisplay.from_estimator(forest, table, crop, kind="oob")
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == ["slope", "rain", "soil"]
    wanted = forest.permutation_importance(table, crop, kind="oob")["mean"]
    assert_allclose(display.bars_.datavalues, sorted(wanted))
    display = ImportanceDisplay.from_estimator(forest, max_variables=2)
    assert_allclose(display.bars_.datavalues, sorted(forest.feature_importances_)[1:])
    assert "2 of 3" in display.ax_.get_ylabel()
    for kind, cause in [("oob", "X and y"), ("gini", "one of")]:
        with pytest.raises(WealdError, match=cause):
            ImportanceDisplay.from_estimator(forest, kind=kind)


def test_text_of_categories_and_missing_values():
    table = pd.DataFrame(
        [("clay", 1), ("clay", 2), ("peat", 4), ("peat", np.nan), ("sand", 1), (None, 4)] * 5,
        columns=["soil", "rain"],
    )
    forest = RandomForestRegressor(**ONE_FULL_TREE).fit(table, [1, 1, 2, 2, 90, 90] * 5)
    lines = export_text(forest[0], max_depth=1).splitlines()
    assert dict(zip(lines[::2], lines[1::2], strict=True)) == {
        "|--- soil in {clay, peat}": "|   |--- value: 1.5 (splits further)",
        "|--- soil in {sand} or missing": "|   |--- value: 90",
    }


@pytest.mark.parametrize("known", [[1.0, 2.0], ["clay", "sand"]])
def test_text_of_a_split_on_missing_values_alone(known):
    table = pd.DataFrame({"x": [*known, None] * 5})
    forest = RandomForestClassifier(**ONE_FULL_TREE).fit(table, ["seen", "seen", "blank"] * 5)
    lines = export_text(forest[0]).splitlines()
    assert dict(zip(lines[::2], lines[1::2], strict=True)) == {
        "|--- x is missing": "|   |--- class: blank",
        "|--- x is not missing": "|   |--- class: seen",
    }


def test_text_follows_scikit_learns(numbers):
    X, y = numbers
    member = RandomForestClassifier(1, max_depth=4, random_state=0).fit(X + 9, y)[0]
    names = {"feature_names": list("abcde"), "class_names": ["low", "mid", "top"]}

    def words(text):
        found = text.replace(" or missing", "").split()
        return [float(word) if word[0].isdigit() else word for word in found]

    assert words(export_text(member, **names)) == words(tree.export_text(member, **names))


def test_long_lists_of_categories_are_cut_short():
    table = pd.DataFrame({"place": [f"p{number:02}" for number in range(50)] * 20})
    forest = RandomForestRegressor(**ONE_FULL_TREE).fit(table, np.arange(1000) % 5 == 0)
    text = export_text(forest[0])
    assert "place in {p00, p05, p10, p15, p20, p25, and 4 more}" in text
    assert "place not in {p00, p05, p10, p15, p20, p25, and 4 more} or missing" in text


@pytest.mark.parametrize("size", [None, (4, 3)])
def test_no_two_nodes_of_a_picture_overlap(kind, fields, size):
    table, crop = fields
    member = kind(1, random_state=0).fit(table, crop // 4)[0]
    ax = size and plt.subplots(figsize=size)[1]
    boxes = plot_tree(member, ax=ax, node_ids=True)
    assert len(boxes) == 1 + export_text(member, max_depth=3).count("|--- ") * 2 // 3
    boxes[0].figure.canvas.draw()
    frames = [box.get_bbox_patch().get_window_extent() for box in boxes]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(frames, 2))


def test_a_lone_leaf_and_several_outputs(numbers):
    X = numbers[0]
    leaf = RandomForestRegressor(1).fit(X, np.full((300, 2), [3, 0.00012]))[0]
    assert export_text(leaf) == "|--- value: [3, 0.00012]\n"
    assert len(plot_tree(leaf)) == 1
    member = RandomForestClassifier(**ONE_FULL_TREE).fit(X, np.c_[X[:, 0] > 0, np.full(300, 7)])[0]
    assert "class = 1, 7" in plot_tree(member)[2].get_text()


def test_names_stay_text(numbers):
    X, y = numbers
    table = pd.DataFrame({r"$\cost$": X[:, 0]})
    labels = np.take([r"$\a$", "b", "c"], y)
    forest = RandomForestClassifier(40, oob_score=True, random_state=0).fit(table, labels)
    for text in [
        plot_tree(forest[0], max_depth=1)[0],
        ImportanceDisplay.from_estimator(forest).ax_.get_yticklabels()[0],
        OutOfBagCurveDisplay.from_estimator(forest, by_class=True).ax_.get_legend().texts[2],
    ]:
        text.figure.canvas.draw()  # As formulas, these names would not parse.
        assert r"\$" in text.get_text()


def test_mistakes_are_named(numbers):
    forest = RandomForestClassifier(1).fit(*numbers)
    with pytest.raises(WealdError, match=r"estimators_\[0\]"):
        plot_tree(forest)
    with pytest.raises(WealdError, match="feature_names must have 5"):
        export_text(forest[0], feature_names=["one"])
