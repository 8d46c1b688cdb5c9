"""Agree on one schema and one list of classes for all the partitions of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import dask
import numpy as np

from weald import limits
from weald.cluster.partitioned.partitions import Compute, Partition
from weald.errors import WealdError
from weald.forest.dataset import Dataset
from weald.options.table import Settings
from weald.schema.categories import sorted_categories
from weald.schema.encoding import Schema
from weald.schema.row_checks import number_labels
from weald.tasks import TASKS, Task


@dataclass(frozen=True, eq=False)
class Survey:
    n_rows: int
    schema: Schema
    task: Task
    dtype: np.dtype  # Of the encoded matrix.
    n_partitions: int = 1  # Those that have rows.


def survey(
    partitions: Sequence[Any], settings: Settings, categorical: Any, compute: Compute
) -> Survey:
    def look(declared: Any) -> list[Survey]:
        one = dask.delayed(_survey_one)
        tasks = [one(part, number, settings, declared) for number, part in enumerate(partitions)]
        return [each for each in compute(tasks) if each is not None]

    found = look(categorical)
    if not found:
        raise WealdError("Found array with 0 sample(s): there are no rows to train on.")
    # Text can be all blank in one partition, or show its decimals only in another.
    parsed = {name for each in found for name, _ in each.schema.notations}
    declared = [_categorical_places(each.schema, but=parsed) for each in found]
    if any(places != declared[0] for places in declared):
        found = look(sorted(set().union(*declared)))
    classes = map(_common_classes, zip(*(each.task.classes for each in found), strict=True))
    return Survey(
        n_rows=sum(each.n_rows for each in found),
        schema=_common_schema([each.schema for each in found]),
        task=replace(found[0].task, classes=tuple(classes)),
        dtype=np.result_type(*{each.dtype for each in found}),
        n_partitions=len(found),
    )


def _survey_one(
    partition: Partition, number: int, settings: Settings, categorical: Any
) -> Survey | None:
    if not (n_rows := len(partition.y)):
        return None
    try:
        schema, matrix = Schema.learn(partition.table, categorical)
        if not isinstance(matrix, np.ndarray):
            raise WealdError("The partitions of a Dask Array must be dense.")
        weights = partition.weights if np.any(partition.weights) else None  # Others may have some.
        task = TASKS[settings.task]
        data = Dataset.read(matrix, schema, partition.y, task, weights, partition.groups)
    except WealdError as error:  # Messages count rows from the start of the partition.
        raise WealdError(f"In partition {number}: {error.text}") from None
    return Survey(n_rows, schema, data.task, matrix.dtype)


def _categorical_places(schema: Schema, but: set[str]) -> set[int]:
    return {
        place
        for place, (name, span) in enumerate(schema.columns.items())
        if schema.categories[span.start] is not None and name not in but
    }


def _common_schema(schemas: list[Schema]) -> Schema:
    first = schemas[0]
    for schema in schemas:
        if odd := set(schema.names) ^ set(first.names):
            raise WealdError(
                f"Only some partitions give the variable {min(odd)!r}. Give all the same columns, "
                "and vectors of one length."
            )
    categories: list[tuple[str, ...] | None] = []
    for name, *kinds in zip(first.names, *(each.categories for each in schemas), strict=True):
        if name in first.ordered and len(set(kinds)) > 1:
            raise WealdError(f"The partitions order {name!r} differently. Give them one dtype.")
        if None in kinds or name in first.ordered:
            categories.append(None if None in kinds else kinds[0])
        else:
            categories.append(sorted_categories(list(set().union(*kinds)), name))
    notations = sorted({notation for each in schemas for notation in each.notations})
    for (name, one), (other_name, other) in pairwise(notations):
        if name == other_name:
            raise WealdError(
                f"Some partitions write {name!r} as {one!r}, and others as {other!r}. "
                "Convert the column to numbers or dates."
            )
    dates = tuple(sorted({name for each in schemas for name in each.dates or ()}))
    return replace(first, categories=tuple(categories), dates=dates, notations=tuple(notations))


def _common_classes(found: Sequence[np.ndarray]) -> np.ndarray:
    labels = np.concatenate(found)
    classes = number_labels(labels, "y", len(labels))[0]
    limits.refuse_above(limits.MAX_CLASSES, len(classes), "classes", "Is the target a number?")
    return classes
