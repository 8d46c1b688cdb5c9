from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from weald.data import crs


def test_shapes_are_converted_as_geopandas_does_and_keep_their_heights():
    shapes = [shapely.Point(3, 45, 7), None, shapely.box(2, 44, 4, 46), shapely.Point()]
    expected = gpd.GeoSeries(shapes, crs=4326).to_crs(32631)
    found = crs.reproject_shapes(shapes, 4326, "EPSG:32631")
    np.testing.assert_allclose(
        *(shapely.get_coordinates(each, include_z=True) for each in (found, expected))
    )
    assert found[1] is None and found[3].is_empty and not found[2].has_z


def test_only_the_module_that_keeps_proj_offline_converts_coordinates():
    package = Path(crs.__file__).resolve().parents[1]
    sources = {path: path.read_text("utf-8") for path in package.rglob("*.py")}
    converting = [
        p.name for p, text in sources.items() if ".to_crs(" in text or "Transformer." in text
    ]
    assert converting == ["crs.py"]
