from xml.etree.ElementTree import parse

import pytest

from weald.data.rasters.styles import MapFile, class_map, write_qgis_style
from weald.errors import WealdWarning


def legend(path):
    entries = parse(path).iterfind("pipe/rasterrenderer/colorPalette/paletteEntry")
    return [(each.get("value"), each.get("label"), each.get("color")) for each in entries]


def test_the_legend_has_just_the_classes_of_the_latest_map(tmp_path):
    path, style = tmp_path / "cover.2020.tif", tmp_path / "cover.2020.qml"
    write_qgis_style(class_map(path, {1: "a", 2: "b", 3: "c"}))
    write_qgis_style(class_map(path, {-5: "water", 70_000: '<b> & "Forêt"'}))
    assert legend(style) == [("-5", "water", "#3f7fc4"), ("70000", '<b> & "Forêt"', "#c9a227")]
    write_qgis_style(MapFile(path))
    assert not list(tmp_path.iterdir())


def test_a_users_own_style_is_kept(tmp_path):
    (tmp_path / "cover.qml").write_text("<qgis>mine</qgis>")
    with pytest.warns(WealdWarning, match="is not weald's, so it was kept"):
        write_qgis_style(class_map(tmp_path / "cover.tif", {1: "a"}))
    write_qgis_style(MapFile(tmp_path / "cover.tif"))
    assert (tmp_path / "cover.qml").read_text() == "<qgis>mine</qgis>"
