"""The style file from which QGIS takes a class map's legend.

Older releases of QGIS ignore an attribute table, and list every entry of a TIFF's palette.
"""

import warnings
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from weald.data.rasters.styles import MapFile, class_colours, xml_text
from weald.errors import WealdWarning
from weald.files import replacing

# QGIS drops this comment when it saves a style, so a user's own never has it.
_SIGNATURE = b"<!-- Written by weald, and replaced with its map. -->\n"


def write_qgis_style(file: MapFile) -> None:
    """Put `STEM.qml` beside a class map, and leave none of weald's beside a map of numbers."""
    path = Path(file.path).expanduser().with_suffix(".qml")
    is_ours = path.is_file() and path.read_bytes().startswith(_SIGNATURE)
    if not file.classes:
        if is_ours:
            path.unlink()
    elif path.exists() and not is_ours:
        message = (
            f"{path} is not weald's, so it was kept, and QGIS will draw {file.path} by it. "
            "If its legend does not fit, delete it and make the map again."
        )
        warnings.warn(message, WealdWarning, stacklevel=2)
    else:
        root = Element("qgis", version="3.22", styleCategories="Symbology")
        renderer = SubElement(SubElement(root, "pipe"), "rasterrenderer", type="paletted", band="1")
        palette = SubElement(renderer, "colorPalette")
        for code, colour in class_colours(file.classes).items():
            looks = {"color": f"#{bytes(colour).hex()}", "label": xml_text(file.classes[code])}
            SubElement(palette, "paletteEntry", looks, value=str(code), alpha="255")
        with replacing(path) as draft:
            draft.write_bytes(_SIGNATURE + tostring(root, encoding="utf-8"))
