"""The container of a model file: an uncompressed ZIP of a JSON header and little-endian arrays."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from weald import limits
from weald.errors import WealdError
from weald.files import replacing
from weald.model.storage.migration import migrate
from weald.version import __version__

FORMAT_VERSION = 3
_HEADER = "model.json"
_TYPES = {np.dtype(code).newbyteorder("<").str for code in "?bBhHiIqQfd"}


def write_archive(
    path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    stored = {
        name: np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        for name, array in arrays.items()
    }
    _refuse_large(sum(array.nbytes for array in stored.values()))
    index = {name: {"type": each.dtype.str, "shape": each.shape} for name, each in stored.items()}
    header = {"format": "weald", "version": FORMAT_VERSION, "written_by": __version__, **header}
    text = json.dumps({**header, "arrays": index}, default=np.generic.item)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        # Undated, so that equal models give equal files.
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in stored.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.bin"), array.reshape(-1).view(np.uint8).data)


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        size = sum(max(member.file_size, member.compress_size) for member in members)
        is_stored = all(member.compress_type == zipfile.ZIP_STORED for member in members)
        require(is_stored, "it was compressed again")
        _refuse_large(size)
        require(size <= path.stat().st_size, "its members are larger than itself")
        header = json.loads(archive.read(_HEADER))
        require(header["format"] == "weald", "its header names another format")
        if header["version"] not in range(1, FORMAT_VERSION + 1):
            raise WealdError(
                f"It has format version {header['version']!r}, and this release reads those up to "
                f"{FORMAT_VERSION}. Upgrade weald."
            )
        arrays = {}
        for name, entry in header["arrays"].items():
            require(entry["type"] in _TYPES, f"{name} is not an array of numbers")
            content = archive.read(f"{name}.bin")
            arrays[name] = np.frombuffer(content, entry["type"]).reshape(entry["shape"])
    migrate(header, arrays)
    return header, arrays


def narrowed(values: np.ndarray) -> np.ndarray:
    """Convert the values to the smallest type that holds them exactly."""
    if values.size == 0 or (values.min() >= 0 and values.max() < 2**32):
        whole = values.astype(np.min_scalar_type(int(values.max(initial=0))))
        if values.dtype.kind in "iu" or np.array_equal(whole, values):
            return whole
    if values.dtype == np.float64:
        with np.errstate(over="ignore"):
            singles = values.astype(np.float32)
        return singles if np.array_equal(singles, values) else values
    return values


def require(is_sound: Any, fault: str) -> None:
    if not is_sound:
        raise ValueError(fault)


def take(
    arrays: dict[str, np.ndarray], name: str, dtype: type, shape: tuple[int, ...]
) -> np.ndarray:
    """Copy out a stored array as `dtype`. It must have this shape, where -1 is any length."""
    array = arrays[name]
    fits = array.ndim == len(shape) and all(
        wanted in (-1, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    is_castable = np.can_cast(array.dtype, dtype, "same_kind")
    require(fits and is_castable, f"{name} has the wrong shape or type")
    return array.astype(dtype)


def within(values: np.ndarray, lowest: float, highest: float) -> bool:
    """Whether all values lie in the range, ends included. NaN lies in none."""
    return values.size == 0 or bool(lowest <= values.min() and values.max() <= highest)


def _refuse_large(size: int) -> None:
    remedy = "Train fewer trees, or larger leaves."
    limits.refuse_above(limits.MAX_MODEL_BYTES, size, "bytes in the model", remedy)
