"""Make results fit for JSON, and check stored JSON against its declared types."""

import json
import math
import sys
from functools import cache
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np

T = TypeVar("T")

_keys_of = cache(get_type_hints)


def plain(record: T) -> T:
    """Turn NumPy values into Python's, and figures that are undefined into None."""
    value: Any = record.tolist() if isinstance(record, np.ndarray | np.generic) else record
    if isinstance(value, dict):
        value = {key: plain(item) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        value = [plain(item) for item in value]
    elif isinstance(value, float) and not math.isfinite(value):
        value = None
    return cast(T, value)


def conforms(value: Any, kind: Any) -> bool:
    """Whether JSON data has the type `kind`. A record may have more keys than its type knows."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(conforms(value, part) for part in parts)
    if origin is list:
        return isinstance(value, list) and all(conforms(item, parts[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(conforms(item, parts[1]) for item in value.values())
    if is_typeddict(kind):
        return isinstance(value, dict) and all(
            conforms(value[key], part) if key in value else key in kind.__optional_keys__
            for key, part in _keys_of(kind).items()
        )
    if kind is float:
        return isinstance(value, int | float) and abs(value) <= sys.float_info.max
    return kind is Any or isinstance(value, kind)


def typed(value: Any, kind: Any) -> Any:
    """The value, which must conform to the type `kind`."""
    if not conforms(value, kind):
        raise TypeError(f"expected {kind}, found {type(value)}")
    return value


def json_text(figures: dict[str, Any]) -> str:
    return json.dumps(figures, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
