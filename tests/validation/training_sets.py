"""Small generated training sets."""

from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from weald.options.table import Choosing, Extras, ValidationOptions
from weald.report.findings import with_findings
from weald.schema.encoding import Schema
from weald.tasks import TASKS
from weald.training.fitting import Trainer
from weald.training.space.ground import Ground
from weald.training.study import Study
from weald.validation.evaluation import fit_and_evaluate


@dataclass(frozen=True)
class Arrays:
    """What a test varies of a data set. Floats are a target of numbers, and all else classes."""

    matrix: np.ndarray
    y: np.ndarray
    schema: Schema
    name: str = "target"
    weights: Any = None
    groups: Any = None
    locations: Any = None
    crs: Any = None
    area: Any = None
    facts: dict = field(default_factory=dict)

    def study(self):
        task = TASKS["regression" if self.y.dtype.kind == "f" else "classification"]
        groups = None if self.groups is None else pd.factorize(self.groups)[0]
        where = self.locations, self.crs, self.area, groups
        ground = None if self.locations is None else Ground(*where)
        rows = self.matrix, self.schema, self.y, task, self.weights, groups
        return replace(Study.read(*rows), name=self.name, ground=ground, **self.facts)


def training_set(frame, y, target="target", **more):
    schema = Schema.learn(frame)[0]
    return Arrays(schema.encode(frame), np.asarray(y), schema, target, **more)


def numbers(rows=600, seed=0, **more):
    """The target is 3 * strong + weak, 2 more on clay, plus unit noise."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["noise", "strong", "weak"])
    frame["soil"] = rng.choice(["clay", "loam", "sand"], rows)
    y = 3 * frame.strong + frame.weak + 2 * (frame.soil == "clay") + rng.normal(size=rows)
    return training_set(frame, y, **more)


def classes(rows=600, seed=0, names=("water", "crop", "urban"), **more):
    data = numbers(rows, seed)
    y = np.array(names, dtype=object if isinstance(names[0], str) else None)
    return Arrays(data.matrix, y[np.digitize(data.y, [-1, 2])], data.schema, "cover", **more)


def evaluated(data, settings=(), threads=2, **options):
    given = {"n_trees": 40, "min_samples_leaf": 1, "max_features": 0.6, "seed": 1} | dict(settings)
    others = Choosing(), ValidationOptions.of(options), Extras.of(options)
    model, rows = fit_and_evaluate(Trainer(data.study(), threads), given, *others)
    return SimpleNamespace(**vars(with_findings(model)), rows=rows)
