"""A table's column as the target: whether it holds classes or amounts, and which rows have one."""

import numpy as np
import pandas as pd

from weald.errors import WealdError
from weald.schema.columns import Kind, Origin
from weald.schema.inference import holds_objects, infer_column, is_near_unique
from weald.schema.labels import category_label
from weald.schema.numbers import as_floats, as_numbers, refuse_infinity
from weald.schema.target import Target, read_target

_MOST_AMBIGUOUS_VALUES = 20


def target_in(column: pd.Series, task: str | None, origin: Origin) -> Target:
    """The task is settled by what the column holds, unless it is given. Blank rows get NaN."""
    where = f"The target {column.name!r} in {origin.source}"
    if column.dtype.kind in "mM" or holds_objects(column):
        raise WealdError(f"{where} holds neither classes nor numbers. Choose another column.")
    if isinstance(column.dtype, pd.CategoricalDtype):
        task, column = task or "classification", column.astype(object)
    column = as_numbers(column, origin) if task == "regression" else column.infer_objects()
    task = task or _task_of(column, origin, where)
    if column.dtype.kind in "biuf":
        refuse_infinity(column, origin)
        labels, known = _numbers(column, task)
    else:
        codes, distinct = pd.factorize(column)
        spelled = np.array([*map(category_label, distinct), ""], dtype=object)
        labels, known = spelled[codes], (spelled != "")[codes]
    if not known.any():
        raise WealdError(f"{where} is blank in every row, so there is nothing to learn from.")
    target, values = (
        read_target(labels[known], int(known.sum()), task),
        np.full((len(known), 1), np.nan),
    )
    values[known] = target.values
    return Target(values, target.classes)


def _task_of(column: pd.Series, origin: Origin, where: str) -> str:
    if column.dtype.kind in "iuf":
        distinct = pd.unique(as_floats(column.dropna()))
        are_whole = (distinct == np.rint(distinct)).all()
        if len(distinct) == 1 and are_whole:
            return "classification"
        if 0 < len(distinct) <= _MOST_AMBIGUOUS_VALUES and are_whole:
            raise WealdError(
                f"{where} holds {len(distinct)} different whole numbers, which could be classes or "
                "amounts. Give --task classification or --task regression."
            )
        return "regression"
    found = infer_column(column, origin)
    if found.values.nunique() > _MOST_AMBIGUOUS_VALUES:
        if found.kind is Kind.NUMBER:
            raise WealdError(
                f"{where} holds decimal numbers stored as text. Give --task regression, or "
                "--task classification if they are codes."
            )
        if is_near_unique(found.values):
            raise WealdError(
                f"{where} is text that seldom or never repeats, so most rows would be classes of "
                "their own. Choose another column."
            )
    return "classification"


def _numbers(column: pd.Series, task: str) -> tuple[np.ndarray, np.ndarray]:
    """Classes that are whole numbers or truth values keep that type, in spite of any blanks."""
    numbers = as_floats(column).astype(float)
    known, is_flag = ~np.isnan(numbers), column.dtype.kind == "b"
    is_whole = (numbers == np.rint(numbers)) & (np.abs(numbers) < 2**63)
    if task == "classification" and is_whole[known].all():
        return column.fillna(False if is_flag else 0).to_numpy(bool if is_flag else np.int64), known
    return numbers, known
