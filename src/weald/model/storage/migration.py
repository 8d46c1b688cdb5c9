"""Bring the header of an earlier format version up to the current one."""

from typing import Any


def migrated(header: dict[str, Any]) -> dict[str, Any]:
    """Fields that a version lacks, and that are not set here, take their defaults."""
    if header["version"] == 1:
        metadata = header["metadata"]
        metadata["layer_version"] = 1  # An estimator's file can be given layers too.
        if header["kind"] == "analysis":
            header["schema"]["dates"] = metadata.pop("dates")
            metadata["nodata"] = {"skip": "skip", "learn": "learn everywhere"}[metadata["nodata"]]
            metadata["grid"] = None
            for layer in metadata["layers"]:
                layer["recipe"] |= {"version": 1, "sampling": "bilinear"}
                layer |= {"descriptions": {}, "class_names": {}}
    return header
