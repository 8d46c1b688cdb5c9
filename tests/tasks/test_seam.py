"""A task is the one owner of what is predicted, so a new one needs no change elsewhere."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import weald
from weald.options.table import Settings
from weald.report import words
from weald.report.page import report_html
from weald.tasks import TASKS, reading
from weald.tasks.numbers import Numbers
from weald.tasks.task import Predictions

_NAME = "[\"'](classification|regression|presence)[\"']"
_A_TEST_OF_THE_TASK = re.compile(
    rf"[=!]= {_NAME}|\bin \(?{_NAME}|\.presence\b(?! import)|is_(presence|classif\w+)\b(?!\")"
    r"|isinstance\(.*\b(Numbers|Classes|Presence)\)"
    r"|\b(if|and|or|not) [\w.]*\.output_classes\b|(task|forest|model|found)\.classes is"
)


def test_at_most_four_files_ask_which_task_it_is():
    package = Path(weald.__file__).parent
    asking = [
        str(path.relative_to(package))
        for path in package.rglob("*.py")
        if path.relative_to(package).parts[0] not in ("tasks", "assessment")
        and _A_TEST_OF_THE_TASK.search(path.read_text(encoding="utf-8"))
    ]
    assert len(asking) <= 4, asking


@dataclass(frozen=True, eq=False)
class Counts(Numbers):
    """Trees fit square roots, and a factor that is learnt out of bag keeps the total right."""

    factor: float = 1.0
    name, learns_from_unseen, follows_the_forest = "counts", True, False

    def settings(self, given):
        return Settings.for_task(Numbers.name, given)

    def responses(self, values):
        return np.sqrt(values.T)

    def fitted(self, observed, unseen, weights):
        return replace(self, factor=observed.sum() / (unseen**2).sum())

    def decide(self, values):
        return Predictions(self.factor * values[:, 0] ** 2)

    def out_of_bag_error(self, row, observed):
        return None

    def to_json(self):
        return {"factor": self.factor}

    def restored(self, entries):
        return replace(self, factor=entries["factor"])


def test_a_new_task_is_trained_tested_reported_saved_and_applied(monkeypatch, tmp_path):
    monkeypatch.setitem(TASKS, "counts", Counts())
    monkeypatch.setitem(words._WORDS, "counts", replace(words.numbers.WORDS, task=Counts()))
    monkeypatch.setattr(reading, "_task_of", lambda *_: "counts")
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"cover": rng.random(4_000)})
    table["birds"] = rng.poisson(3 * table.cover)
    found = weald.train(table[:1_500], "birds", tmp_path, trees=30, leaf_size=30).diagnostics
    assert found.task == "counts" and abs(found.validation["bias"]) < 0.05
    assert "counts" in report_html(found)
    new = weald.load(tmp_path / "model.weald").predict_features(table[1_500:])
    assert new.PREDICTED.mean() == pytest.approx(1.5, rel=0.05)
    assert np.corrcoef(new.PREDICTED, new.cover)[0, 1] > 0.95
