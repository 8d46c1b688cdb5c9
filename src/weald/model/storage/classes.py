"""Write and read class labels as JSON, so that they come back with the type that they had."""

from typing import Any

import numpy as np

from weald import limits
from weald.errors import WealdError
from weald.model.storage.archive import require

_MOST_CHARACTERS = 2**26  # NumPy pads every label to the longest.


def labels_to_json(labels: np.ndarray) -> dict[str, Any]:
    kind = labels.dtype.kind
    if kind == "S":
        values = [label.decode("latin-1") for label in labels]
    else:
        values = (labels.astype(np.int64) if kind in "Mm" else labels).tolist()
    if not _are_plain(values):
        raise WealdError(
            f"A model file cannot hold classes such as {values[0]!r}. "
            "Fit the forest on text or numbers."
        )
    return {"type": kind if kind in "UST" else labels.dtype.str, "values": values}


def labels_from_json(entry: dict[str, Any]) -> np.ndarray:
    kind, values = np.dtype(entry["type"]), entry["values"]
    require(kind.kind in "biufMmOUST" and kind.itemsize <= 16, "its classes have an unknown type")
    is_list = isinstance(values, list) and 0 < len(values) <= limits.MAX_CLASSES
    require(is_list and _are_plain(values), "its classes are no list")
    longest = max(len(str(value)) for value in values)
    require(len(values) * longest <= _MOST_CHARACTERS, "its classes are too long")
    if kind.kind == "S":
        values = [value.encode("latin-1") for value in values]
    labels = np.array(values, kind)
    require((labels[:-1] < labels[1:]).all(), "its classes are out of order")
    return labels


def _are_plain(values: list[Any]) -> bool:
    return all(isinstance(value, str | int | float | np.number | np.bool_) for value in values)
