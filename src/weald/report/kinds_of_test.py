"""The tests that a model can be given, and the words for each."""

from collections.abc import Callable
from typing import NamedTuple

from weald.model.records import DataFacts
from weald.tasks.scoring.records import Score
from weald.wording import quoted


class KindOfTest(NamedTuple):
    name: str
    meaning: str
    tested_on: Callable[[Score, DataFacts], str]
    opening: str = "On data that it has not seen"
    """How the summary begins where this test gives the headline."""


def _rows(score: Score, data: DataFacts) -> str:
    return f"{score['rows']:,} {data['row_noun']}"


def _in_space(score: Score, data: DataFacts) -> str:
    if score["clusters"] is None:
        return _at_random(score, data)
    return f"{_rows(score, data)} in {score['folds']} spatial folds"


def _in_regions(score: Score, data: DataFacts) -> str:
    return f"{_rows(score, data)} in {score['folds']} compact regions, each left out in turn"


def _in_time(score: Score, data: DataFacts) -> str:
    periods = f"{score['folds']} periods" if score["folds"] > 1 else "one period"
    return (
        f"{_rows(score, data)} in {periods} of {quoted(score['column'])}, predicted from earlier "
        f"{data['row_noun']} alone"
    )


def _at_random(score: Score, data: DataFacts) -> str:
    whole = f"whole {data['group_noun']}"
    if score["method"] == "hold-out":
        return f"{_rows(score, data)} held out at random" + f", as {whole}" * bool(data["groups"])
    if "column" in score:
        return f"{_rows(score, data)} in the folds of {quoted(score['column'])}"
    folds = f"{_rows(score, data)} in {score['folds']} random folds"
    if score.get("shared_places"):
        return f"{folds} of {whole} and places" if data["groups"] else f"{folds} of whole places"
    return f"{folds} of {whole}" if data["groups"] or score["method"] == "grouped k-fold" else folds


def _out_of_bag(score: Score, data: DataFacts) -> str:
    return f"{_rows(score, data)}, each predicted by the trees that did not see it"


def _fitted_on(score: Score, data: DataFacts) -> str:
    return f"the {_rows(score, data)} that the model was fitted on"


TESTS = {
    "spatial_validation": KindOfTest(
        "Spatial", "At new places within the area to be predicted.", _in_space, "At new places"
    ),
    "new_region": KindOfTest(
        "New region", "In a whole region that it has not seen.", _in_regions, "In a new region"
    ),
    "time_validation": KindOfTest(
        "Forward", "On later data than it was trained on.", _in_time, "On later data"
    ),
    "validation": KindOfTest("Validation", "On data that was set aside.", _at_random),
    "oob": KindOfTest("Out-of-bag", "From the trees that did not see each row.", _out_of_bag),
    "training": KindOfTest(
        "Training",
        "On data it has seen. Always flattering.",
        _fitted_on,
        "On its own training data",
    ),
}
"""The words for each test, by its key in the diagnostics."""
