"""Small generated training sets."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from weald.options.table import Extras, Settings, ValidationOptions
from weald.schema.encoding import Schema
from weald.training.training_set import TrainingSet
from weald.validation.evaluation import fit_and_evaluate


def training_set(frame, y, target="target", **more):
    schema = Schema.learn(frame)[0]
    return TrainingSet(schema.encode(frame), np.asarray(y), schema, target, **more)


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
    return TrainingSet(data.matrix, y[np.digitize(data.y, [-1, 2])], data.schema, "cover", **more)


def evaluated(data, settings=(), threads=2, **options):
    task = "regression" if data.y.dtype.kind == "f" else "classification"
    chosen = {"task": task, "n_trees": 40, "max_features": 0.6, "seed": 1} | dict(settings)
    validation, extras = ValidationOptions.of(options), Extras.of(options)
    model, rows = fit_and_evaluate(data, Settings(**chosen), validation, extras, threads)
    return SimpleNamespace(**vars(model), rows=rows)
