"""The words for a model of numbers."""

from collections.abc import Iterator

from weald.model.diagnostics import Diagnostics
from weald.report.figures import range_of
from weald.report.words.words import Words, few_rows, no_better, setting
from weald.tasks.numbers import Numbers
from weald.wording import fixed, number, percent, quoted


def accuracy(found: Diagnostics) -> Iterator[str]:
    score = found.headline[1]
    explained = percent(r2, 0) if (r2 := score["r2"]) is not None and r2 > 0 else "none"
    yield (
        f"{setting(found)}, the model explains {explained} of the variation in "
        f"{quoted(found.target)} (R² {fixed(r2, 2)}{range_of(score, 'r2', '; {}')}), and is off by "
        f"{number(score['mae'], 3)} on average."
    )


def weak(found: Diagnostics) -> Iterator[str]:
    return no_better(found.headline[1]["r2"], "the average")


WORDS = Words(
    task=Numbers(),
    opening=(accuracy,),
    weak=weak,
    scarce=(few_rows,),
    beside=("rmse",),
    on_scores="The slope, its standard error and its p-value are of the line of predicted on "
    "observed.",
)
