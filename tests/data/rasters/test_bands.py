"""What a raster says of its bands, from training to the map."""

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import shapely
from geopandas import GeoDataFrame

import weald
from tests.data.rasters.scenes import COLUMNS, IMAGE, heard, plots, train, write
from tests.variables.landscapes import UTM, in_cells
from weald.data.rasters.reading import open_raster
from weald.errors import WealdError

NAMES = ["B8A", "B11", "B02"]
CODES = np.uint8([11, 41, 82])[IMAGE[0] % 3]


def write_classes(path, cells, names):
    listed = "".join(
        f"<Category>{names.get(code, '')}</Category>" for code in range(max(names) + 1)
    )
    band = f'<PAMRasterBand band="1"><CategoryNames>{listed}</CategoryNames></PAMRasterBand>'
    write(path, cells)
    path.with_name(f"{path.name}.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    return path


@pytest.mark.parametrize("exclude", [None, "s2_2"])
def test_bands_are_matched_by_description(tmp_path, exclude):
    train(write(tmp_path / "s2.tif", IMAGE[:3], NAMES), out=tmp_path / "run", exclude=exclude)
    model = weald.load(tmp_path / "run" / "model.weald")
    expected = model.predict_raster()
    shuffled = write(tmp_path / "a.tif", IMAGE[[1, 4, 2, 0]], ["B11", "B12", "b2", "B8A"])
    with heard() as said:
        np.testing.assert_array_equal(model.predict_raster(rasters={"s2": shuffled}), expected)
        write(tmp_path / "s2.tif", IMAGE[2::-1], NAMES[::-1])
        np.testing.assert_array_equal(model.predict_raster(), expected)
    assert not said
    renamed = write(tmp_path / "b.tif", IMAGE[[1, 2, 0]], ["B11", "blue", "B8A"])
    with pytest.warns(weald.WealdWarning, match="s2_3 was 'B02' and is 'blue'"):
        np.testing.assert_array_equal(model.predict_raster(rasters={"s2": renamed}), expected)


def test_a_description_stands_beside_its_name(tmp_path):
    model = train(write(tmp_path / "s2.tif", IMAGE[:3], NAMES), out=tmp_path / "run")
    assert model.variables == ["s2_1", "s2_2", "s2_3"]
    for text in (model.describe(), (tmp_path / "run" / "report.html").read_text("utf-8")):
        assert text.count("s2_1 (B8A)") == text.count("s2_1") >= 2
    importance = pd.read_csv(tmp_path / "run" / "tables" / "importance.csv")
    assert importance.loc[0, ["variable", "description"]].tolist() == ["s2_1", "B8A"]


def test_a_thematic_table_makes_categories(shared_data, tmp_path):
    path = shared_data / "files" / "lc.tif"
    with rasterio.open(path) as raster:
        cells, crs = raster.read(1), raster.crs
        places = np.random.default_rng(0).uniform(0, cells.shape[::-1], (300, 2))
        data = GeoDataFrame(geometry=in_cells(shapely.points(places), raster.transform), crs=crs)
    codes = cells[*places.astype(int).T[::-1]]
    data["cover"] = codes % 7 + places[:, 0] / 99
    model = train(path, data, tmp_path / "run")
    assert model.trained_features["lc"].tolist() == codes.tolist()
    assert "11 (Open Water)" in weald.load(tmp_path / "run" / "model.weald").describe()
    assert "42 (Evergreen Forest)" in (tmp_path / "run" / "report.html").read_text("utf-8")
    named, coded = (model.predict_features(data, constants={"lc": v}) for v in ("Open Water", 11))
    assert named["PREDICTED"].equals(coded["PREDICTED"])
    with rioxarray.open_rasterio(path) as array:
        assert open_raster(array).facts[0].classes[11] == "Open Water"
        assert open_raster(array * 2).facts[0].classes is None
    assert train(path, data, numeric="lc").forest.schema.categories == (None,)


def test_other_ways_to_name_classes(tmp_path):
    names = {11: "water", 41: "forest", 82: "crop"}
    listed = write_classes(tmp_path / "listed.tif", CODES, names)
    rasterio.shutil.copy(listed, tmp_path / "listed.vrt", driver="VRT")
    table = pd.DataFrame({"Value": names.keys(), "Count": 5, "Label": names.values()})
    pyogrio.write_dataframe(table, tmp_path / "esri.tif.vat.dbf")
    for path in (listed, tmp_path / "listed.vrt", write(tmp_path / "esri.tif", CODES)):
        assert open_raster(path).facts[0].classes == names
    pyogrio.write_dataframe(table[["Value", "Count"]], tmp_path / "dem.tif.vat.dbf")
    assert open_raster(write(tmp_path / "dem.tif", CODES)).facts[0].classes is None


def test_a_palette_alone_only_gets_a_hint(tmp_path):
    with rasterio.open(write(tmp_path / "lc.tif", CODES), "r+") as raster:
        raster.write_colormap(1, {11: (0, 0, 255)})
    with pytest.warns(weald.WealdWarning, match="palette.*categorical='lc'"):
        assert train(tmp_path / "lc.tif").forest.schema.categories == (None,)
    with heard() as said:
        train(tmp_path / "lc.tif", numeric="lc")
    assert not said
    with pytest.raises(WealdError, match="both"):
        train(tmp_path / "lc.tif", numeric="lc", categorical="lc")


def test_a_scenarios_classes_are_matched_by_name(tmp_path):
    path = write_classes(tmp_path / "lc.tif", CODES, {11: "water", 41: "forest", 82: "crop"})
    model = train(path, plots(CODES == 41))
    moved = np.uint8([41, 1, 2])[IMAGE[0] % 3]
    other = write_classes(tmp_path / "new.tif", moved, {41: "Water", 1: "Forest", 2: "Crop"})
    np.testing.assert_array_equal(
        model.predict_raster(rasters={"lc": other}), model.predict_raster()
    )


def test_points_and_the_map_see_the_cell_under_the_place(tmp_path):
    aspect = np.where(COLUMNS % 2, 358, 2).astype(np.float32)
    rasters = [write(tmp_path / "aspect.tif", aspect), write(tmp_path / "s2.tif", IMAGE[:2])]
    model, others = train(rasters), plots(count=900)
    found = model.predict_features(others)
    assert {*found["aspect"]} == {*model.trained_features["aspect"]} == {2, 358}
    cells = model.predict_raster()
    mapped = [cells.attrs["classes"][code] for code in cells.values.ravel()[others["cell"]]]
    assert mapped == found["PREDICTED"].tolist()

    train(rasters, out=tmp_path / "run", sampling=["bilinear", "aspect=nearest"])
    smooth = weald.load(tmp_path / "run" / "model.weald")
    found = smooth.predict_features(others, rasters={"s2": rasters[1]})
    assert {*found["aspect"]} == {2, 358} and (found["s2_1"] % 1 > 0).mean() > 0.9
    with pytest.raises(WealdError, match="names no raster"):
        train(rasters, sampling={"slope": "bilinear"})
    with pytest.raises(WealdError, match="nearest or bilinear"):
        train(rasters, sampling="cubic")


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1.5", "20.25"], [1.5, 20.25]),
        (["2020-01-31", "2021-06-01"], pd.to_datetime(["2020-01-31", "2021-06-01"]).tolist()),
        (["01", "02"], ["01", "02"]),
    ],
)
def test_an_overlays_field_is_typed_as_a_column_is(tmp_path, texts, expected):
    halves = in_cells(shapely.box([0, 20], 0, [20, 40], 40))
    GeoDataFrame({"zone": texts}, geometry=halves, crs=UTM).to_file(tmp_path / "zones.gpkg")
    data = plots(COLUMNS < 20)
    trained = train(None, data, tmp_path / "run", overlays={"zone": tmp_path / "zones.gpkg"})
    assert sorted({*trained.trained_features["zone"]}) == expected
    assert (trained.forest.schema.categories == (None,)) == (texts != expected)
    model = weald.load(tmp_path / "run" / "model.weald")
    assert model.predict_features(data)["PREDICTED"].tolist() == data["cover"].tolist()
    cells = model.predict_raster(like=write(tmp_path / "like.tif", CODES))
    np.testing.assert_array_equal(cells, np.where(COLUMNS < 20, 1, 2))


def test_a_scenario_far_from_training_gets_a_warning(tmp_path):
    model = train(write(tmp_path / "s2.tif", IMAGE[:2]), applicability=True)
    changed = {"s2": write(tmp_path / "new.tif", IMAGE[:2] + np.uint16(9000) * (COLUMNS < 16))}
    with heard() as said:
        model.predict_raster(applicability=True)
    assert not said
    with pytest.warns(
        weald.WealdWarning, match=r"4\d% of the predicted cells lie outside the area"
    ):
        model.predict_raster(rasters=changed, applicability=True)
    with pytest.warns(weald.WealdWarning, match="predicted rows lie outside the area"):
        model.predict_features(plots(), constants={"s2_1": 9000}, applicability=True)
