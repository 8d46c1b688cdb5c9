import sqlite3
from contextlib import closing

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely

from tests.data.frames import read_features
from weald.data.formats import vector_writing
from weald.data.writing import FeatureWriter, write_features
from weald.errors import WealdError


def points(crs=28992, **columns):
    return gpd.GeoDataFrame(columns, geometry=shapely.points([[1, 2], [3, 4]]), crs=crs)


def test_a_csv_is_written_back_as_it_came(tmp_path):
    text = 'region,code,n,rain,day,note\nNA,00420,3,2.0,2024-01-31,"a, ""b"""\n,17,,0.1,,x\n'
    (tmp_path / "in.csv").write_text(text)
    frame = read_features(tmp_path / "in.csv", xy="n,rain")
    with FeatureWriter(tmp_path / "out.csv") as writer:
        writer.write(frame, xy=("n", "rain"))
    assert writer.notes == []
    assert (tmp_path / "out.csv").read_text() == text


@pytest.mark.parametrize(
    ("zone", "winter", "summer"),
    [
        ("UTC", "01-01 00:30:00Z", "07-01 12:00:00.250000Z"),
        ("Europe/Paris", "01-01 01:30:00+0100", "07-01 14:00:00.250000+0200"),
        ("America/St_Johns", "12-31 21:00:00-0330", "07-01 09:30:00.250000-0230"),
        ("+05:45", "01-01 06:15:00+0545", "07-01 17:45:00.250000+0545"),
    ],
)
def test_times_are_spelled_in_their_zone(tmp_path, zone, winter, summer):
    moments = pd.Series(["2024-01-01 00:30", None, "2024-07-01 12:00:00.25"], dtype="M8[us]")
    frame = pd.DataFrame({"n": 1, "at": moments.dt.tz_localize("UTC").dt.tz_convert(zone)})
    with FeatureWriter(tmp_path / "mixed.csv") as writer:
        writer.write(frame)
        writer.write(pd.DataFrame({"n": [1], "at": ["noon"]}))
    write_features(frame, tmp_path / "a.csv")
    for name in ("a.csv", "mixed.csv"):
        lines = (tmp_path / name).read_text().splitlines()[1:4]
        assert [line[len("1,2024-") :] for line in lines] == [winter, "", summer]


def test_formulas_in_a_csv_are_defused(tmp_path):
    frame = pd.DataFrame({"=a": ["=1+1", "@SUM(A1)", "-5", "-"], "n": -1.5})
    (note,) = write_features(frame, tmp_path / "a.csv")
    assert "apostrophe" in note
    written = pd.read_csv(tmp_path / "a.csv").to_dict("list")
    assert written == {"'=a": ["'=1+1", "'@SUM(A1)", "-5", "-"], "n": [-1.5] * 4}


@pytest.mark.parametrize(
    "text", ["+44-20-7946-0958", "+442079460958", "+1 555 0100", "-1-2", "-2^8", "@1", "'+1-2"]
)
def test_what_a_spreadsheet_would_compute_stays_text(tmp_path, text):
    write_features(pd.DataFrame({"a": [text, "x"]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == f"a\n'{text}\nx\n"
    assert read_features(tmp_path / "a.csv")["a"].tolist() == [text, "x"]


def test_only_a_named_index_is_written(tmp_path):
    frame = pd.DataFrame({"a": [1]}, index=["rain"])
    write_features(frame, tmp_path / "a.csv")
    write_features(frame.rename_axis("variable"), tmp_path / "b.csv")
    assert (tmp_path / "a.csv").read_text() == "a\n1\n"
    assert (tmp_path / "b.csv").read_text() == "variable,a\nrain,1\n"


def test_shapefile_names_stay_distinct_and_are_reported(tmp_path):
    names = ["predicted", "PREDICTED", "PREDICTED_P05", "PREDICTED_P95", "é" * 6, "é" * 7]
    frame = points(**{name: [at, at + 0.5] for at, name in enumerate(names)})
    (note,) = write_features(frame, tmp_path / "a.shp")
    back = gpd.read_file(tmp_path / "a.shp")
    assert list(back)[:4] == ["predicte_1", "PREDICTED", "PREDIC_P05", "PREDIC_P95"]
    assert back.to_numpy().tolist() == frame.to_numpy().tolist()
    assert "PREDICTED_P05 is PREDIC_P05, PREDICTED_P95 is PREDIC_P95" in note


def test_what_a_shapefile_would_lose_is_refused_or_reported(tmp_path):
    with pytest.raises(WealdError, match="bytes in a value of 'a'"):
        write_features(points(a=["é" * 128, ""]), tmp_path / "a.shp")
    mixed = points().set_geometry([shapely.Point(0, 0), shapely.box(0, 0, 1, 1)])
    with pytest.raises(WealdError, match="one kind of geometry"):
        write_features(mixed, tmp_path / "a.shp")
    assert not list(tmp_path.iterdir())
    (note,) = write_features(points(a=[1e-20, 1], id=[2**63 - 1, 1]), tmp_path / "a.shp")
    assert "rounded" in note
    assert gpd.read_file(tmp_path / "a.shp")["id"][0] == str(2**63 - 1)


@pytest.mark.parametrize("name", ["a.gpkg", "A.SHP", "a.geojson", "a.parquet", "b!;/a.gpkg"])
def test_geopandas_reads_what_was_written(tmp_path, name):
    boxes = [shapely.box(0, 0, 1, 1), shapely.box(2, 2, 3, 3)]
    shapes = [boxes[1], shapely.MultiPolygon(boxes), None]
    frame = gpd.GeoDataFrame(
        {"geom": ["a", "b", "c"]}, geometry=shapely.force_3d(shapes, 7), crs=3358
    )
    write_features(frame, tmp_path / name)
    path = (tmp_path / name).rename(tmp_path / name.replace("b!;/", ""))
    back = gpd.read_parquet(path) if name.endswith("parquet") else gpd.read_file(path)
    assert (back.crs, back["geom"].tolist()) == (3358, ["a", "b", "c"])
    assert back.normalize().to_wkt().equals(frame.normalize().to_wkt())


def test_times_keep_their_instant(tmp_path):
    at = pd.to_datetime(["2024-01-31 10:00:00.250", None])
    frame = points(local=at, zoned=at.tz_localize("Europe/Paris"))
    for suffix in (".gpkg", ".fgb", ".geojson", ".csv", ".xlsx", ".parquet"):
        write_features(frame, tmp_path / f"a{suffix}")
        back = read_features(tmp_path / f"a{suffix}")
        assert back.loc[0, ["local", "zoned"]].tolist() == frame.loc[0, ["local", "zoned"]].tolist()


def test_geojson_never_mislabels_its_coordinates(tmp_path):
    frame = points(crs="+proj=tmerc +lon_0=7.3 +lat_0=40 +ellps=WGS84")
    (note,) = write_features(frame, tmp_path / "a.geojson")
    assert "longitude" in note
    assert gpd.read_file(tmp_path / "a.geojson").geometry.x[0] == pytest.approx(7.3, abs=1e-3)


@pytest.mark.filterwarnings("ignore:Measured")
def test_measures_are_kept_or_their_loss_is_reported(tmp_path):
    text = ["POINT ZM (1 2 3 4)", "POINT ZM (5 6 7 8)"]
    frame = points(a=[1, 2]).set_geometry(shapely.from_wkt(text))
    assert write_features(frame, tmp_path / "a.gpkg") == []
    assert read_features(tmp_path / "a.gpkg").geometry.to_wkt().tolist() == text
    (note,) = write_features(frame, tmp_path / "a.fgb")
    assert "M values" in note
    assert read_features(tmp_path / "a.fgb").geometry[0].wkt == "POINT Z (1 2 3)"


def test_no_crs_stays_no_crs(tmp_path):
    for suffix in (".gpkg", ".shp", ".fgb", ".parquet"):
        write_features(points(crs=None, a=[1, 2]), tmp_path / f"a{suffix}")
        assert read_features(tmp_path / f"a{suffix}").crs is None


def test_a_geopackage_keeps_its_other_layers(tmp_path):
    path = tmp_path / "a.gpkg"
    profile = {"width": 2, "height": 2, "count": 1, "dtype": "uint8", "crs": "EPSG:28992"}
    with rasterio.open(path, "w", transform=rasterio.Affine.scale(2, -2), **profile) as raster:
        raster.write(np.full((1, 2, 2), 7, "uint8"))
    odd = 'x"; DROP TABLE plots; --'
    write_features(points(n=[1, 2]), f"{path}::plots")
    write_features(points(n=[3, 4]), f"{path}::{odd}")
    write_features(points(n=[5, 6]), f"{path}::{odd}")
    layers = {
        name: gpd.read_file(path, layer=name)["n"][0] for name, _ in pyogrio.list_layers(path)
    }
    assert layers == {"plots": 1, odd: 5}
    with rasterio.open(path) as raster:
        assert raster.read(1)[0, 0] == 7


def test_a_geopackage_that_is_open_elsewhere_is_left_alone(tmp_path):
    path = tmp_path / "a.gpkg"
    write_features(points(n=[1, 2]), path)
    with closing(sqlite3.connect(path)) as other:
        other.execute("PRAGMA journal_mode = WAL")
        other.execute("SELECT * FROM a").fetchall()
        with pytest.raises(WealdError, match="open in another program"):
            write_features(points(n=[3, 4]), f"{path}::b")


def test_an_interrupt_inside_gdal_keeps_the_old_geopackage(tmp_path, monkeypatch):
    path = tmp_path / "a.gpkg"
    write_features(points(n=[1, 2]), path)
    before, batches = path.read_bytes(), vector_writing._batches

    def interrupted(*arguments):
        yield from batches(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(vector_writing, "_batches", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_features(points(n=[3, 4]), path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "suffix", [".csv", ".xlsx", ".parquet", ".gpkg", ".shp", ".geojson", ".fgb"]
)
@pytest.mark.parametrize("share", [0.5, 0.9999])
@pytest.mark.filterwarnings("ignore")
def test_a_full_disk_is_an_error_and_keeps_the_old_result(tmp_path, suffix, share):
    resource = pytest.importorskip("resource")
    x = np.random.default_rng(0).random(3000)
    frame = gpd.GeoDataFrame({"a": x, "b": x}, geometry=shapely.points(x, x), crs=28992)
    write_features(frame, tmp_path / f"a{suffix}")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = int(share * max(map(len, before.values())))
    with pytest.raises(WealdError, match=f"a{suffix}"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
        try:
            write_features(frame, tmp_path / f"a{suffix}")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_later_batches_may_widen_a_column(tmp_path):
    with FeatureWriter(tmp_path / "a.parquet") as writer:
        writer.write(pd.DataFrame({"label": [np.nan], "n": [1]}))
        writer.write(pd.DataFrame({"label": pd.Categorical(["bog"]), "n": [1.5]}))
    back = pd.read_parquet(tmp_path / "a.parquet").fillna({"label": ""})
    assert back.to_dict("list") == {"label": ["", "bog"], "n": [1, 1.5]}


@pytest.mark.parametrize(
    ("name", "message"), [("a.doc", "no format"), ("a.csv::x", "layers"), ("a.shp", "`xy`")]
)
def test_impossible_targets_are_refused(tmp_path, name, message):
    with pytest.raises(WealdError, match=message):
        write_features(pd.DataFrame({"a": [1]}), tmp_path / name)
    assert not list(tmp_path.iterdir())
