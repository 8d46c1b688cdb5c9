"""Train on a sample, and say what the model makes of each of its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from weald import progress
from weald.data.crs import to_wkt
from weald.forest.fitting import Grow, check_transform
from weald.mapping.grid_choice import TrainedGrid
from weald.model.trained_model import TrainedLayer, TrainedModel
from weald.options.table import Choosing, Extras, Settings
from weald.prediction.predictor import Predictor
from weald.prediction.result_table import result_table, spread, with_columns
from weald.tasks import outputs as output_columns
from weald.training.inputs import Inputs
from weald.training.presence import forest_settings
from weald.training.sample import Sample, take_sample
from weald.training.training_set import training_set
from weald.validation.evaluation import fit_and_evaluate

# A map of float32 must resolve this share of the target's spread.
_MAP_RESOLUTION = 1e-5


@dataclass(frozen=True, eq=False)
class Training:
    model: TrainedModel
    features: pd.DataFrame
    """Each row with its measured variables and its results."""
    renamed: dict[str, str]


def train_model(
    inputs: Inputs,
    forest_options: Mapping[str, Any],
    choosing: Choosing,
    extras: Extras,
    threads: int,
    grow: Grow | None = None,
) -> Training:
    if inputs.options.presence:
        from weald.training.background import with_background

        extras.check_task("presence")
        settings = forest_settings(forest_options)
        inputs = with_background(inputs, settings.seed, threads)
    else:
        extras.check_task(inputs.target.task)
        settings = Settings.for_task(inputs.target.task, forest_options)
    check_transform(settings, inputs.target, repr(inputs.target_name), inputs.features.origin)
    sample = take_sample(inputs, threads)
    if inputs.options.presence:
        fewer = np.bincount(sample.target.rows(sample.usable).labels).min()
        settings = forest_settings(forest_options, int(fewer))
    measured = pd.DataFrame(sample.measured.columns, index=pd.RangeIndex(len(sample.table)))
    data = training_set(inputs, sample, settings.seed, threads)
    model, rows = fit_and_evaluate(
        data, settings, inputs.validation, extras, threads, grow, forest_options, choosing
    )
    model = replace(
        model,
        layers=_trained_layers(inputs, sample),
        grid=TrainedGrid(sample.grid, inputs.options.like is not None) if sample.grid else None,
        nodata=inputs.options.nodata,
        formulas=inputs.formulas,
        xy=inputs.features.xy,
        crs=to_wkt(data.crs),
        wide_target=inputs.target.task == "regression" and _is_too_fine_for_float32(data.y),
    )
    results = _results_of_all_rows(Predictor(model, extras), sample, rows, threads)
    added = pd.concat([measured, results], axis=1)
    return Training(model, *with_columns(sample.table, added))


def _trained_layers(inputs: Inputs, sample: Sample) -> tuple[TrainedLayer, ...]:
    """With all their bands, and the recipes that the sample settled."""
    recipes = {layer.name: layer.recipe for layer in sample.layers}
    return tuple(
        TrainedLayer.of(layer.with_recipe(recipes.get(layer.name, layer.recipe)))
        for layer in inputs.whole_layers
    )


def _is_too_fine_for_float32(y: np.ndarray) -> bool:
    precision = np.abs(y).max() * np.finfo(np.float32).eps
    return bool(precision > _MAP_RESOLUTION * np.ptp(y) or np.abs(y).max() > 1e38)


def _results_of_all_rows(
    predictor: Predictor, sample: Sample, rows: pd.DataFrame, threads: int
) -> pd.DataFrame:
    """The evaluation's results for the usable rows, and predictions for the others."""
    usable, predictable = sample.usable, ~sample.measured.skipped
    results = spread(rows, usable)
    for name in results.columns.intersection([output_columns.TRAINED, output_columns.OOB_COUNT]):
        results[name] = results[name].fillna(0).astype(np.int32)
    if any(output.extra for output in predictor.outputs) or (predictable & ~usable).any():
        columns = {name: column.values for name, column in sample.columns.items()}
        encoded = predictor.encode(columns, len(usable)).rows(predictable)
        with progress.step("Predicting", len(encoded.matrix)) as advance:
            predicted = spread(result_table(predictor, encoded, threads, advance), predictable)
        results = results.assign(
            **predicted.drop(columns=output_columns.PRED_PROB, errors="ignore")
        )
    if sample.polygon_rows is not None:
        results[output_columns.POLYGON_ROW] = sample.polygon_rows + 1
    return results
