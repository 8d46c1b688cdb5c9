"""Predict the rows of a table or a vector layer, a batch at a time."""

import copy
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from weald import progress
from weald.cluster.lazy import map_frame
from weald.data.crs import to_wkt
from weald.data.features import Features, iter_features, read_features
from weald.data.formats.batches import rows_for_width
from weald.errors import WealdError
from weald.options.table import InputOptions
from weald.prediction.fields import constant_columns, field_columns
from weald.prediction.predictor import Predictor, Results
from weald.prediction.result_table import nullable_types, result_table, spread, with_columns
from weald.prediction.sources import Sources
from weald.prediction.summary import PredictionSummary, batch_counts
from weald.sources import describe_source, is_path
from weald.tasks import Predictions
from weald.tasks.outputs import APPLICABLE
from weald.tasks.scoring.tally import Tally
from weald.variables.extraction import check_layers
from weald.variables.inputs import reading_options, with_column_options
from weald.variables.layers import markers_met
from weald.variables.marked_columns import blanked
from weald.variables.measuring import measure, require_locations, with_derived

if TYPE_CHECKING:
    from weald.cluster.executor import Cluster

_BATCH_ROWS = 250_000


class FeaturePrediction:
    """Yields the input's batches with their results, and fills `summary` as it goes."""

    def __init__(
        self, predictor: Predictor, sources: Sources, data: Any, options: InputOptions, threads: int
    ) -> None:
        model = self._model = predictor.model
        self._predictor, self._sources, self._data = predictor, sources, data
        self._threads = threads
        trained_xy: dict[Any, Any] = {None: model.xy} if model.xy and sources.are_located else {}
        self._options = replace(options, xy={**trained_xy, **options.xy})
        schema = model.forest.schema
        self._levels = dict(zip(schema.names, schema.categories, strict=True))
        self._constants = constant_columns(model, sources.constants)
        self._overlap_errors: list[WealdError | None] = []
        self.xy: tuple[str, str] | None = None  # The columns that the points were made of.
        self.summary = PredictionSummary.start("rows", predictor, sources)

    def batches(self, cluster: "Cluster | None" = None) -> Generator[pd.DataFrame]:
        fields = self._sources.fields
        most_rows = _BATCH_ROWS if cluster is None else self._predictor.batch_rows
        width = len(self._levels) + len(self._predictor.names_of("class"))
        batches = iter_features(
            self._data,
            **reading_options(self._options, self._data),
            text_columns=[column for name, column in fields.items() if self._is_text(name)],
            batch_rows=min(_BATCH_ROWS, most_rows, rows_for_width(width)),
        )
        with closing(batches):
            with progress.step("Reading"):
                first = next(batches)
            with progress.step("Predicting", first.total_rows) as advance:
                self.xy = first.xy
                # A spent iterator drops its list, so the first batch is freed like the others.
                rows = chain(iter([first]), batches)
                del first
                if cluster is None:
                    yield from (self._predict(batch, advance) for batch in rows)
                else:
                    yield from self._predict_on(cluster, rows, advance)
        # Part of a large input may well lie beside the layers, but not all of it.
        if self._overlap_errors and all(self._overlap_errors):
            raise self._overlap_errors[0]  # type: ignore[misc]

    def lazily(self) -> Any:
        """Predict a Dask DataFrame lazily, as another with the results beside its columns."""
        predict = self._for_tasks()._predict_partition
        return map_frame(predict, self._data, predict(self._data._meta))

    def _predict_on(
        self, cluster: "Cluster", rows: Iterator[Features], advance: progress.Advance
    ) -> Iterator[pd.DataFrame]:
        for table, summary, errors in cluster.in_order(self._for_tasks()._predict_apart, rows):
            self.summary += summary
            if summary.tally is not None:
                self.summary.add_tally(summary.tally)
            self.summary.renamed = summary.renamed
            self._overlap_errors += errors
            advance(len(table))
            yield table

    def _for_tasks(self) -> "FeaturePrediction":
        """A copy with one thread, counts of its own, and no table."""
        light = copy.copy(self)
        light._data, light._threads = self._data if is_path(self._data) else None, 1
        light.summary = PredictionSummary("rows", {}, [], self._model.task)
        light._overlap_errors = []
        return light

    def _predict_apart(self, batch: Features) -> tuple[pd.DataFrame, PredictionSummary, list]:
        own = self._for_tasks()
        return own._predict(batch, lambda rows: None), own.summary, own._overlap_errors

    def _predict_partition(self, partition: pd.DataFrame) -> pd.DataFrame:
        """Predict one partition, in the types that all have whether or not a row was skipped."""
        batch = read_features(partition, **reading_options(self._options, self._data))
        table = self._predict_apart(batch)[0]
        may_skip = self._sources.layers or self._sources.derivation
        added = table.columns[batch.frame.shape[1] :] if may_skip else []
        return table.astype(nullable_types(table[added]))

    def _is_text(self, name: str) -> bool:
        """Whether to read a column as text. Whole-number codes match in the file's own type."""
        is_vector = name not in self._levels and name in self._model.forest.schema.columns
        return is_vector or not all(level.isdigit() for level in self._levels.get(name) or ())

    def _predict(self, features: Features, advance: progress.Advance) -> pd.DataFrame:
        batch, sources = features.frame, self._sources
        of_fields, of_operands = Counter[str](), Counter[str]()
        schema = self._model.forest.schema
        columns = field_columns(schema, sources.fields, features, sources.markers, of_fields)
        self._check_layers(batch)
        layers, nodata = self._sources.layers, self._model.nodata
        measured = measure(layers, batch, nodata, self._threads, columns.values())
        derivation = self._sources.derivation
        schema = self._model.formulas.schema
        operands = field_columns(schema, sources.operands, features, sources.markers, of_operands)
        self.summary.markers.update(of_fields | of_operands)
        measured = with_derived(
            measured, derivation, layers, batch, nodata, self._threads, columns.values(), operands
        )
        columns, kept = columns | measured.columns | self._constants, ~measured.skipped
        encoded = self._predictor.encode(columns, len(batch), features.origin)
        encoded = encoded if kept.all() else encoded.rows(kept)
        advance(len(batch) - len(encoded.matrix))
        scorer = self._scorer(features, kept)
        results = result_table(self._predictor, encoded, self._threads, advance, scorer)
        applicable = results.get(APPLICABLE)
        self.summary += batch_counts(self._model.ranges, encoded, applicable)
        self.summary.total += len(batch)
        self.summary.unlocated += int(np.count_nonzero(measured.unlocated))
        self.summary.gaps.update(measured.gap_counts())
        self.summary.layer_markers |= markers_met(layers)

        variables = pd.DataFrame(measured.columns, index=pd.RangeIndex(len(batch)))
        for name, constant in self._constants.items():
            if name not in batch.columns:
                variables[name] = constant.iloc[0]
        added = pd.concat([variables, spread(results, kept)], axis=1)
        table, self.summary.renamed = with_columns(batch, added)
        return table

    def _scorer(self, batch: Features, kept: np.ndarray) -> Callable[[slice, Results], None] | None:
        """A function that adds some of a batch's results to the score, if it holds the target."""
        task, name = self._model.task, self._model.target
        markers = with_column_options(self._model.target_markers, self._options.nodata_value, name)
        try:
            column = batch.frame[batch.spelling(name)][kept]
            column = blanked(column, name, markers, self.summary.markers)
            found = task.truth_in(column, batch.origin)
        except WealdError:
            return None
        if found is None:
            return None
        truth, unknown = found
        self.summary.add_tally(Tally(blank=int(np.isnan(truth).sum()) - unknown, unknown=unknown))

        def score(part: slice, results: Results) -> None:
            known, shares = ~np.isnan(truth[part]), results.probabilities
            if not len(observed := truth[part][known]):
                return
            shares = None if shares is None else shares[known]
            tally = task.tally(observed, Predictions(results.predicted[known], shares))
            if results.low is not None and results.high is not None:
                is_inside = (results.low[known] <= observed) & (observed <= results.high[known])
                tally.sums["coverage"] = is_inside.sum()
            self.summary.add_tally(tally)

        return score

    def _check_layers(self, batch: pd.DataFrame) -> None:
        layers = self._sources.layers
        if self._sources.derivation.needs_coordinates:
            crs = to_wkt(require_locations(batch, self._data).crs)
            self._sources.derivation.check_crs(describe_source(self._data), crs)
        if not layers:
            return
        name = layers[0].variables[0]
        remedy = f"If it holds their values already, say so as in --match {name}=COLUMN."
        geometries = require_locations(batch, self._data, remedy)
        check_layers(layers, geometries, self._data, overlap=False)
        if all(self._overlap_errors):
            try:
                check_layers(layers, geometries, self._data)
                self._overlap_errors.append(None)
            except WealdError as error:
                self._overlap_errors.append(error)
