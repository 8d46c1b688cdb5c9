"""The sentences on a presence-only model, which has no accuracy to quote."""

from collections.abc import Iterator

from weald.model.diagnostics import Diagnostics
from weald.report.kinds_of_test import TESTS
from weald.report.score_findings import WEAK_AUC, range_of, reach_of
from weald.wording import fixed, percent

_FEW_PRESENCES = 30


def ranking(found: Diagnostics) -> Iterator[str]:
    test, score = found.headline
    yield (
        f"{TESTS[test].opening}{reach_of(score)}, the model ranks a presence above a background "
        f"point {percent(score['auc'], 0)} of the time (AUC {fixed(score['auc'], 2)}"
        f"{range_of(score, 'auc', '; {}')}). Its TSS is {fixed(score['tss'], 2)}, and its Boyce "
        f"index {fixed(score['boyce'], 2)}; guessing would get 0 in both."
    )


def suitability(found: Diagnostics) -> Iterator[str]:
    yield (
        "Suitability is no probability of presence: it only ranks places, and it also reflects "
        "where people looked."
    )


def weak(found: Diagnostics) -> Iterator[str]:
    if (auc := found.headline[1]["auc"]) is not None and auc < WEAK_AUC:
        yield "In this test the model hardly tells the presences from the background."


def few_presences(found: Diagnostics) -> Iterator[str]:
    if (count := (found.data["class_rows"] or [0])[-1]) < _FEW_PRESENCES:
        yield f"There are presences in only {count} cells. That is too few for steady scores."
