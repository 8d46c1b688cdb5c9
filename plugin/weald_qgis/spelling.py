"""How weald spells what QGIS calls a layer's name and its source. This needs no QGIS."""

from __future__ import annotations

import os
import re

_SOURCES = {
    r'\w+:"(?P<path>.+)":/*(?P<part>.+)': "{path}::{part}",  # As in NETCDF:"climate.nc":tas
    r"GPKG:(?P<path>.+\.gpkg):(?P<part>.+)": "{path}::{part}",
    r"/vsizip/\{?(?P<path>.+\.zip)\}?(?P<inside>.*)": "{path}{inside}",
    r"/vsicurl/(?P<address>.+)": "{address}",
    r"/vsis3/(?P<key>.+)": "s3://{key}",
}


def raster_source(source: str) -> str:
    """A path or an address for weald, from the name by which GDAL opens a raster."""
    source = source.partition("|option:")[0]
    for pattern, spelling in _SOURCES.items():
        if found := re.fullmatch(pattern, source, re.IGNORECASE):
            source = spelling.format(**found.groupdict())
            break
    return source if re.match(r"\w\w+://", source) else absolute(source)


def without_secrets(word: str) -> str:
    """A word of a command, with no password or query in the address that it may hold."""
    return re.sub(r"(?is)((?:https?|s3)://)(?:[^/]*@)?([^?#]*).*", r"\1\2", word)


def absolute(path: str) -> str:
    """The whole path, which cannot pass for an option or depend on where QGIS started."""
    return os.path.join(os.getcwd(), path)  # noqa: PTH109, PTH118 - pathlib would tidy a part


def variable_name(layer_name: str) -> str:
    """The layer's name, but for the signs that would end it in NAME=PATH or NAME=CRS."""
    name = layer_name.translate(str.maketrans("[]{}=`", "()()_'"))
    return name.strip().lstrip("+~ ") or "layer"


def file_stem(layer_name: str) -> str:
    return re.sub(r"\W+", "_", layer_name).strip("_")[:40] or "layer"
