"""Apply a function to the rows of a Dask collection only when they are computed."""

import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from weald.errors import WealdError


def is_array(collection: Any) -> bool:
    return hasattr(collection, "chunks") and not hasattr(collection, "divisions")


def in_one_task(shared: Any) -> Any:
    """Put an object into a graph once, however many tasks use it, and without hashing it."""
    from dask import delayed

    return delayed(shared, name=f"weald-model-{secrets.token_hex(16)}", traverse=False)


def whole_rows(array: Any) -> Any:
    return array.rechunk({axis: -1 for axis in range(1, array.ndim) if array.numblocks[axis] > 1})


def map_frame(function: Callable[[Any], Any], frame: Any, example: Any) -> Any:
    """`function` of each partition. `example` is an empty result."""
    return frame.map_partitions(_apply, in_one_task(function), example, meta=example)


def map_rows(function: Callable[[Any], np.ndarray], data: Any, labels: Any = None) -> Any:
    """A value, or a row of values, for each row: an Array, or a frame with the same index."""
    if data.ndim != 2:
        raise WealdError(f"Expected 2D array, got {data.ndim}D array instead. Reshape your data.")
    # A row of blanks shows the result's shape and type, and any mistake in the columns.
    if not is_array(data):
        import pandas as pd

        labelled = partial(_labelled, function, labels)
        blank = pd.DataFrame(np.nan, index=[0], columns=data.columns)
        return map_frame(labelled, data, labelled(blank).iloc[:0])
    data, example = whole_rows(data), function(np.full((1, data.shape[1]), np.nan))[:0]
    shared = in_one_task(function), in_one_task(example)
    chunks, dropped = (data.chunks[0], *example.shape[1:]), [1] if example.ndim == 1 else []
    return data.map_blocks(_apply, *shared, chunks=chunks, drop_axis=dropped, meta=example)


def _apply(rows: Any, function: Callable[[Any], Any], example: Any) -> Any:
    return function(rows) if rows.shape[0] else example


def _labelled(function: Callable[[Any], np.ndarray], labels: Any, frame: Any) -> Any:
    import pandas as pd

    values = function(frame)
    if values.ndim == 1:
        return pd.Series(values, frame.index, name="prediction")
    return pd.DataFrame(values, frame.index, labels)
