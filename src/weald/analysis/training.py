"""Train on a sample, and say what the model makes of each of its rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from weald import progress
from weald.analysis import output_columns
from weald.analysis.diagnostics.assessment import assess
from weald.analysis.diagnostics.training_set import TrainingSet
from weald.analysis.fields import holds_dates
from weald.analysis.inputs import origins_of
from weald.analysis.messages import listed
from weald.analysis.options import Extras, ForestOptions, ValidationOptions
from weald.analysis.predictor import Predictor
from weald.analysis.preparation import Inputs, Sample, has_polygons, take_sample
from weald.analysis.result_table import result_table, spread, with_columns
from weald.analysis.trained_model import TrainedLayer, TrainedModel
from weald.data.crs import to_wkt
from weald.data.frames import is_located
from weald.data.sources import is_path
from weald.errors import WealdError
from weald.forest.fitting import Grow
from weald.forest.schema import Schema
from weald.forest.settings import Settings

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
    forest: ForestOptions,
    validation: ValidationOptions,
    extras: Extras,
    threads: int,
    grow: Grow | None = None,
) -> Training:
    extras.check_task(inputs.target.task)
    variables = len(inputs.choice.fields) + sum(len(layer.variables) for layer in inputs.layers)
    settings_for(forest, inputs.target.task, variables)  # Bad options are refused before any work.
    sample = take_sample(inputs, threads)
    measured = pd.DataFrame(sample.measured.columns, index=pd.RangeIndex(len(sample.table)))
    values = pd.concat([sample.fields, measured], axis=1)
    data = _training_set(inputs, sample, values, forest.seed, threads)
    if isinstance(forest.root_feature, str) and forest.root_feature not in data.schema.names:
        raise WealdError(
            f"--root-feature {forest.root_feature} is no variable. "
            f"Choose from {listed(data.schema.names)}."
        )
    assessment = assess(
        data,
        settings_for(forest, inputs.target.task, len(data.schema.names)),
        holdout=validation.holdout,
        runs=validation.runs,
        interval=extras.interval,
        applicability=extras.applicability,
        threads=threads,
        grow=grow,
    )
    model = TrainedModel(
        forest=assessment.forest,
        target=inputs.target.name,
        layers=tuple(TrainedLayer(each.recipe, each.variables) for each in inputs.whole_layers),
        dates=tuple(data.dates),
        nodata=inputs.options.nodata,
        xy=inputs.table.attrs.get("xy"),
        crs=to_wkt(data.crs),
        wide_target=inputs.target.task == "regression" and _needs_float64(data.y),
        diagnostics=assessment.diagnostics,
        applicability=assessment.applicability,
    )
    results = _row_results(Predictor(model, extras), sample, values, assessment.rows, threads)
    added = pd.concat([measured, results], axis=1)
    return Training(model, *with_columns(sample.table, added))


def settings_for(options: ForestOptions, task: str, variables: int) -> Settings:
    """The forest's settings, with the defaults that suit the task."""
    classifies = task == "classification"
    per_split = options.variables_per_split
    if per_split is None:
        per_split = "sqrt" if classifies else max(1, variables // 3)
    share = None if options.sample_percent == 100 else options.sample_percent / 100
    return Settings(
        task=task,
        n_trees=int(options.trees),
        criterion=options.criterion,
        random_thresholds=options.extra_trees,
        max_depth=options.max_depth,
        min_samples_leaf=options.leaf_size or (1 if classifies else 5),
        max_features=None if per_split == "all" else per_split,
        bootstrap=options.bootstrap,
        max_samples=share if options.max_samples is None else options.max_samples,
        row_sampling=options.row_sampling,
        feature_sampling=options.feature_sampling,
        root_feature=options.root_feature,
        class_weight=options.class_weight,
        voting=options.voting,
        device=options.device,
        seed=int(options.seed),
    )


def _training_set(
    inputs: Inputs, sample: Sample, values: pd.DataFrame, seed: int, threads: int
) -> TrainingSet:
    usable = sample.usable
    rows: Any = slice(None) if usable.all() else usable
    if np.count_nonzero(usable) < 2:
        raise WealdError("Only one row can be trained on. A forest needs many; add more.")
    values = values.iloc[rows]
    codes = {*inputs.options.categorical}.intersection(inputs.choice.fields)
    codes |= {name for layer in inputs.layers for name in layer.categorical}
    schema = Schema.infer(values, categorical=sorted(codes) or "from_dtype")
    located, as_cells = is_located(sample.table), sample.polygon_rows is not None
    by_polygon = inputs.options.group in (None, output_columns.POLYGON_ROW)
    layer_origins = origins_of(inputs.layers, whole_paths=False)
    return TrainingSet(
        matrix=schema.encode(values),
        y=sample.target.values[rows],
        schema=schema,
        target=sample.target.name,
        weights=None if sample.weights is None else sample.weights[rows],
        groups=None if sample.groups is None else sample.groups[rows],
        locations=_locations(sample.table)[rows] if located else None,
        crs=sample.table.crs if located else None,
        area=_prediction_area(inputs, sample.table, seed, threads),
        dates=[name for name, column in values.items() if holds_dates(column)],
        rows_are_polygons=located and has_polygons(sample.table.geometry),
        row_noun="cells" if as_cells else "rows",
        group_noun="polygons" if by_polygon else "groups",
        source=Path(inputs.source).name if is_path(inputs.source) else "a table in memory",
        origins={name: layer_origins.get(name, "field") for name in schema.names},
        unused=inputs.choice.unused,
        notes=_notes(inputs, sample),
    )


def _locations(table: pd.DataFrame) -> np.ndarray:
    import shapely

    places = table.geometry.to_numpy()
    if (shapely.get_type_id(places) > 0).any():
        places = shapely.point_on_surface(places)
    coordinates, rows = shapely.get_coordinates(places, return_index=True)
    locations = np.full((len(table), 2), np.nan)
    locations[rows] = coordinates
    return locations


def _prediction_area(
    inputs: Inputs, table: pd.DataFrame, seed: int, threads: int
) -> np.ndarray | None:
    if not inputs.layers:
        return None
    from weald.data.crs import reproject
    from weald.spatial.area import sample_area

    points = sample_area(inputs.layers, seed=seed, threads=threads)
    if points is None or points.empty:
        return None
    x, y = points.x.to_numpy(), points.y.to_numpy()
    area = np.column_stack(reproject(x, y, to_wkt(points.crs), to_wkt(table.crs)))
    return area[np.isfinite(area).all(axis=1)]


def _notes(inputs: Inputs, sample: Sample) -> list[str]:
    measured, as_cells = sample.measured, sample.polygon_rows is not None
    noun, total = "cells" if as_cells else "rows", len(sample.table)
    fate = "Skipped" if inputs.options.nodata == "skip" else "Kept, with missing values"
    on_gaps = np.logical_or.reduce([measured.unlocated, *measured.gaps.values()])
    counts = {
        f"{fate}, on nodata or off a raster ({listed(measured.gap_counts(), 6)})": (
            on_gaps & ~measured.unlocated
        ),
        f"{fate}, for lack of a geometry": measured.unlocated,
        "Predicted but not trained on, as the target is blank": (
            ~sample.target.known & ~measured.skipped
        ),
    }
    notes = [f"{len(inputs.table):,} polygons became {total:,} cells."] if as_cells else []
    return notes + [
        f"{what}: {np.count_nonzero(rows):,} of {total:,} {noun}."
        for what, rows in counts.items()
        if rows.any()
    ]


def _needs_float64(y: np.ndarray) -> bool:
    precision = np.abs(y).max() * np.finfo(np.float32).eps
    return bool(precision > _MAP_RESOLUTION * np.ptp(y) or np.abs(y).max() > 1e38)


def _row_results(
    predictor: Predictor, sample: Sample, values: pd.DataFrame, rows: pd.DataFrame, threads: int
) -> pd.DataFrame:
    """The assessment's results for the usable rows, and predictions for the others."""
    usable, predictable = sample.usable, ~sample.measured.skipped
    results = spread(rows, usable)
    for name in (output_columns.TRAINED, output_columns.OOB_COUNT):
        results[name] = results[name].fillna(0).astype(np.int32)
    if predictor.has_extras or (predictable & ~usable).any():
        matrix, new = predictor.encode(dict(values[predictable].items()), int(predictable.sum()))
        with progress.step("Predicting", len(matrix)) as advance:
            predicted = spread(result_table(predictor, matrix, new, threads, advance), predictable)
        results = results.assign(
            **predicted.drop(columns=output_columns.PRED_PROB, errors="ignore")
        )
    if sample.polygon_rows is not None:
        results[output_columns.POLYGON_ROW] = sample.polygon_rows + 1
    return results
