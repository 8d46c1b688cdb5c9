"""Coordinates as people and field apps write them: degrees and minutes, or ODK's vertices."""

import re
from typing import Any

import numpy as np
import pandas as pd

from weald.schema.columns import Origin
from weald.schema.text.cells import MISSING

_PART = r"\d\d?(?:[.,]\d+)?"
_PRIME = "['\N{PRIME}\N{RIGHT SINGLE QUOTATION MARK}\N{ACUTE ACCENT}]"
_DOUBLE_PRIME = f'(?:["\N{DOUBLE PRIME}\N{RIGHT DOUBLE QUOTATION MARK}]|{_PRIME}{{2}})'
_ANGLE = re.compile(
    r"^(?P<before>[NSEW])?\s*(?P<sign>[-+\N{MINUS SIGN}])?(?P<degrees>\d{1,3}(?:[.,]\d+)?)(?!\d)"
    r"\s*(?P<mark>[°º˚D:])?"
    rf"(?:\s*(?P<minutes>{_PART})(?!\d)\s*(?:{_PRIME}|:)?"
    rf"(?:\s*(?P<seconds>{_PART})\s*{_DOUBLE_PRIME}?)?)?\s*(?P<after>[NSEW])?$"
)
_DECIMAL = r"\.\d+(?:[eE]-\d+)?"
_ODK_VERTEX = (
    rf"\s*-?(?:[1-8]?\d|90){_DECIMAL} -?1?\d?\d{_DECIMAL} -?\d+(?:{_DECIMAL})? \d+(?:{_DECIMAL})?"
)
ODK = re.compile(rf"{_ODK_VERTEX}(?:;{_ODK_VERTEX})*+;?\s*$")
"""A geopoint, geotrace or geoshape: each vertex's latitude, longitude, height and accuracy."""
_PROBE = 1000


def as_degrees(column: pd.Series, hemispheres: str, origin: Origin) -> np.ndarray | None:
    """The decimal degrees of text such as 33°55'12"S, or None if the column is not written so.

    `hemispheres` are the letters that its axis takes, "EW" or "NS".
    """
    if column.dtype.kind not in "OU":
        return None
    text = column.astype("str").str.strip().astype(object)
    text = text.mask(text.str.lower().isin(MISSING)).str.upper()
    first = text.dropna().head(_PROBE).str.extract(_ANGLE)
    if first[["before", "mark", "minutes", "after"]].isna().all(axis=None):
        return None
    parts = text.str.extract(_ANGLE).fillna("")
    degrees, minutes, seconds = (
        parts[name].str.replace(",", ".").replace("", "0").to_numpy(float)
        for name in ("degrees", "minutes", "seconds")
    )
    letter, has_minus = parts["before"] + parts["after"], ~parts["sign"].isin(["", "+"])
    is_wrong = (parts["degrees"].eq("") & text.notna()) | (has_minus & letter.isin(["N", "E"]))
    is_wrong |= (minutes >= 60) | (seconds > 60) | ((degrees % 1 > 0) & (minutes > 0))
    for rows, problem in (
        (is_wrong, "which is no angle. Write it as in 33°55'12\"S, or as a decimal."),
        (~letter.isin(["", *hemispheres]), "but --xy takes longitude first, and then latitude."),
    ):
        for row in np.flatnonzero(rows):
            raise origin.fault(column.name, int(row), f"holds {column.iloc[row]!r}, {problem}")
    sign = np.where(has_minus | letter.isin(["S", "W"]), -1, 1)
    return np.where(text.isna(), np.nan, sign * (degrees + minutes / 60 + seconds / 3600))


def from_odk(cell: Any) -> Any:
    """The point, line or, if that closes, polygon of ODK's text. None for any other cell."""
    import shapely

    if not (isinstance(cell, str) and ODK.match(cell)):
        return None
    vertices = np.array(cell.replace(";", " ").split(), float).reshape(-1, 4)[:, [1, 0]]
    if len(vertices) == 1:
        return shapely.points(vertices[0])
    is_closed = len(vertices) > 3 and (vertices[0] == vertices[-1]).all()
    return shapely.polygons(vertices) if is_closed else shapely.linestrings(vertices)
