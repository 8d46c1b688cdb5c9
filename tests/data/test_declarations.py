"""What a file declares is used: its geometries, codes, time zones and CRS."""

import json
import sqlite3
import struct
import warnings
from contextlib import closing

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely

import weald
from tests.data.frames import iter_features, read_features
from weald.data import features
from weald.data.writing import write_features
from weald.errors import WealdError, WealdWarning
from weald.variables.geometry.shapes import cleaned

SHAPES = [None, shapely.Point(5.5, 52), shapely.box(5, 52, 6, 53), shapely.Point(0, 0)]


def extended(shape):
    return shapely.to_wkb(shapely.set_srid(shape, 4269), hex=True, include_srid=True)


def earth_engine(shape):
    return json.dumps({"geodesic": False, **shape.__geo_interface__}, separators=(",", ":"))


NOTATIONS = {
    "wkt": (shapely.to_wkt, None),
    "ewkt": (lambda shape: f"SRID=4269;{shape.wkt}", 4269),
    "hex": (lambda shape: shape.wkb_hex, None),
    "big-endian": (lambda shape: "\\x" + shapely.to_wkb(shape, byte_order=0).hex(), None),
    "ewkb": (extended, 4269),
    "geojson": (earth_engine, 4326),
    "wkb": (shapely.to_wkb, None),
    "objects": (lambda shape: shape, None),
}


@pytest.mark.parametrize("notation", NOTATIONS)
@pytest.mark.parametrize("name", [".geo", "Outline"])
def test_a_geometry_in_any_notation_and_column(tmp_path, notation, name):
    spell, crs = NOTATIONS[notation]
    source = pd.DataFrame({"n": range(4), name: [shape and spell(shape) for shape in SHAPES]})
    if notation not in ("wkb", "objects"):
        source.to_csv(tmp_path / "a.csv", index=False)
        source = tmp_path / "a.csv"
    frame = pd.concat(iter_features(source, batch_rows=2))
    assert (frame.geometry.name, frame.geometry.tolist(), frame.crs) == (name, SHAPES, crs)


def test_hexadecimal_that_begins_with_a_row_of_only_0_and_1():
    table = pd.DataFrame({"at": shapely.to_wkb(SHAPES[:0:-1], hex=True)})
    assert read_features(table).geometry.tolist() == SHAPES[:0:-1]


def test_what_only_starts_as_a_geometry_does_is_none():
    lookalikes = {
        "words": ["Point (of sale)", "Tin (metal)"],
        "bits": ["0101" + "0" * 38] * 2,
        "hash": ["0101000000" + "ab" * 20] * 2,
        "bytes": [bytes(4) + b"\x01" + bytes(27)] * 2,
        "record": ['{"type": "oak"}'] * 2,
    }
    assert type(read_features(pd.DataFrame(lookalikes))) is pd.DataFrame


@pytest.mark.parametrize(
    "cell", ["CIRCULARSTRING (0 0, 1 1, 2 0)", "TIN Z (((0 0 0, 1 0 0, 0 1 0, 0 0 0)))", "POINT (1"]
)
def test_text_that_cannot_be_measured_is_named(cell):
    with pytest.raises(WealdError, match=f"row 3 of column 'shape'.*{cell[:3]}"):
        read_features(pd.DataFrame({"shape": ["POINT (1 2)", "NA", cell]}))


@pytest.mark.parametrize("is_placed", [True, False])
def test_no_geometry_is_a_variable(tmp_path, is_placed):
    random = np.random.default_rng(0)
    points = shapely.points(random.random((20, 2))).repeat(5)
    places = points if is_placed else [shapely.MultiPoint()] * 100  # As Earth Engine's default is.
    table = pd.DataFrame({"B4": random.random(100), "y": random.random(100)})
    table = table.assign(centre=shapely.to_wkt(points), raw=shapely.to_wkb(points))
    table[".geo"] = list(map(earth_engine, places))
    table.to_parquet(tmp_path / "a.parquet")
    model = weald.train(tmp_path / "a.parquet", "y", tmp_path / "run", trees=5)
    assert model.variables == ["B4"]
    assert model.trained_features.crs == 4326
    with pytest.raises(WealdError, match="a second geometry"):
        weald.train(tmp_path / "a.parquet", "y", fields="raw")


class Wkb(pa.ExtensionType):
    """Arrow writes this as Parquet's own geometry type."""

    def __init__(self, details):
        self.details = details
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return json.dumps(self.details).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, details):
        return cls(json.loads(details))


@pytest.mark.parametrize(
    ("details", "crs"),
    [
        ({"crs": "srid:0"}, None),
        ({"crs": "OGC:CRS84"}, "OGC:CRS84"),
        ({"crs": "OGC:CRS84", "edges": "spherical"}, "OGC:CRS84"),
        ({"crs": "srid:28992"}, 28992),
        ({"crs": "projjson:mine"}, 28992),
        ({"crs": gpd.GeoSeries(crs=28992).crs.to_json_dict()}, 28992),
    ],
)
def test_parquets_own_geometry_types(tmp_path, details, crs):
    wkb = pa.ExtensionArray.from_storage(Wkb(details), pa.array(shapely.to_wkb(SHAPES)))
    table = pa.table({"n": range(4), "where": wkb})
    with pq.ParquetWriter(tmp_path / "a.parquet", table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"mine": gpd.GeoSeries(crs=28992).crs.to_json()})
    frame = read_features(tmp_path / "a.parquet")
    assert (list(frame), frame.geometry.tolist(), frame.crs) == (["n", "geometry"], SHAPES, crs)


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
def test_a_geoarrow_table_in_memory(encoding):
    plots = gpd.GeoDataFrame({"n": [1]}, geometry=[shapely.Point(1, 2)], crs=28992)
    frame = read_features(pa.table(plots.to_arrow(geometry_encoding=encoding)))
    assert (frame.to_dict(), frame.crs) == (plots.to_dict(), 28992)


def surface(kind, face, *rings):
    faces = (struct.pack(f"<BIII{len(r)}d", 1, face, 1, len(r) // 3, *r) for r in rings)
    return struct.pack("<BII", 1, kind, len(rings)) + b"".join(faces)


FLOOR = (0, 0, 0, 4, 0, 0, 0, 4, 0, 0, 0, 0)
ROOF = (0, 0, 3, 0, 4, 3, 4, 0, 3, 0, 0, 3)
WALL = (0, 0, 0, 4, 0, 0, 4, 0, 3, 0, 0, 0)
TIN = surface(1016, 1017, FLOOR, ROOF, WALL)
COLLECTION = struct.pack("<BII", 1, 1007, 2) + surface(1015, 1003, WALL) + TIN


@pytest.mark.parametrize("suffix", [".shp", ".gpkg", ".parquet"])
@pytest.mark.parametrize(
    "wkb",
    [TIN, surface(1015, 1003, FLOOR, ROOF, WALL), COLLECTION],
    ids=["tin", "polyhedral", "collection"],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_surfaces_are_measured_by_their_footprint(tmp_path, suffix, wkb):
    table, path = pa.table({"n": [1, 2], "g": [wkb, None]}), tmp_path / f"a{suffix}"
    if suffix == ".parquet":
        pq.write_table(table, path)
    else:
        options = {"layer_options": {"SHPT": "MULTIPATCH"}} if suffix == ".shp" else {}
        options |= {"geometry_name": "g", "geometry_type": "Unknown", "crs": "EPSG:28992"}
        pyogrio.write_arrow(table, path, **options)
    shape, nothing = cleaned(read_features(path).geometry.to_numpy(), None)
    assert (shape.area, shape.distance(shapely.Point(1, -3)), nothing) == (8, 3, None)


def test_a_curve_outside_gdal_is_refused_by_name():
    arc = struct.pack("<BII6d", 1, 8, 3, -1, 0, 0, 1, 1, 0)
    with pytest.raises(WealdError, match="holds a CircularString"):
        read_features(pd.DataFrame({"g": [shapely.Point(1, 2).wkb, arc]}))


def test_a_geometry_that_cannot_be_built_is_reported(tmp_path):
    line = {"type": "LineString", "coordinates": [[1, 2]]}
    (tmp_path / "a.json").write_text(json.dumps({"type": "Feature", "geometry": line}))
    with pytest.warns(WealdWarning, match="broken geometries"):
        assert read_features(tmp_path / "a.json").geometry.tolist() == [None]


@pytest.mark.parametrize("codes", [[11, 41, 42], [1, 2, 7], [111, 512, 111]])
@pytest.mark.parametrize("kind", ["Int16", "Int32", "Int64"])
def test_a_coded_domain_is_read_and_written_as_its_codes(tmp_path, codes, kind):
    path, cover = tmp_path / "a.gpkg", pd.array([*codes, None], kind)
    gpd.GeoDataFrame({"cover": cover}, geometry=SHAPES, crs=4326).to_file(path)
    with closing(sqlite3.connect(path)) as package, package:
        package.executescript(
            "CREATE TABLE gpkg_data_columns (table_name, column_name, name, title, description, "
            "mime_type, constraint_name);"
            "CREATE TABLE gpkg_data_column_constraints (constraint_name, constraint_type, value, "
            "min, min_is_inclusive, max, max_is_inclusive, description);"
            "INSERT INTO gpkg_data_columns VALUES ('a', 'cover', NULL, NULL, NULL, NULL, 'd')"
        )
        rows = [(str(codes[0]), "Water"), (str(codes[1]), "Forest")]  # The third has no name.
        insert = "INSERT INTO gpkg_data_column_constraints VALUES ('d', 'enum', ?, 0, 0, 0, 0, ?)"
        package.executemany(insert, rows)
    assert features.read_features(path).coded == ("cover",)
    write_features(read_features(path), tmp_path / "b.gpkg")
    assert gpd.read_file(tmp_path / "b.gpkg")["cover"].fillna(0).tolist() == [*codes, 0]


def test_the_public_coded_domain(shared_data):
    frame = read_features(shared_data / "files" / "coded_domain.gpkg")
    assert frame["cover"].tolist() == [11, 41, 42] * 40


@pytest.mark.parametrize("suffix", [".fgb", ".gpkg", ".geojson", ".geojsonl", ".gml", ".sqlite"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_times_with_offsets_become_utc(tmp_path, suffix):
    times = {
        "zoned": ["2024-01-01T12:00:00+09:00", None, "2024-01-01T12:00:00.250-03:30"],
        "local": [None, "2024-01-01T12:00:00", "2024-07-01T12:00:00"],
        "mixed": ["2024-01-01T12:00:00", "2024-01-01T12:00:00Z", "2024-01-01T12:00:00+02:00"],
    }
    fields = [pa.field(name, pa.string(), metadata={"GDAL:OGR:type": "DateTime"}) for name in times]
    table = pa.table(times, pa.schema(fields)).append_column("g", [[SHAPES[1].wkb] * 3])
    options = {"geometry_name": "g", "geometry_type": "Point", "crs": "EPSG:4326"}
    options |= {"SPATIAL_INDEX": "NO"} if suffix == ".fgb" else {}
    pyogrio.write_arrow(table, tmp_path / f"a{suffix}", **options)
    frame = read_features(tmp_path / f"a{suffix}")
    zoned = pd.to_datetime(["2024-01-01 03:00:00.00", None, "2024-01-01 15:30:00.25"], utc=True)
    assert frame["zoned"].tolist() == zoned.tolist()
    assert frame["local"].tolist() == pd.to_datetime(times["local"]).tolist()
    assert frame["mixed"].dt.hour.tolist() == [12, 12, 10]


@pytest.mark.parametrize("suffix", [".shp", ".zip", ".gpkg", ".fgb", ".geojson", ".parquet"])
@pytest.mark.parametrize(
    "crs",
    [
        "+proj=tmerc +lon_0=9 +k=1 +x_0=3500000 +ellps=bessel +towgs84=598.1,73.7,418.2",
        "+proj=utm +zone=32 +ellps=intl +towgs84=-300,200,100,0.5,0,0,2",
        "+proj=longlat +ellps=clrk66 +towgs84=400,0,100",
        "+proj=ob_tran +o_proj=longlat +o_lat_p=40 +lon_0=10 +datum=WGS84",
        "EPSG:31467",
    ],
)
def test_features_stay_in_place_whatever_the_format_keeps_of_a_crs(tmp_path, suffix, crs):
    frame = gpd.GeoDataFrame({"n": [1]}, geometry=[shapely.Point(9.5, 50)], crs=4326).to_crs(crs)
    notes = write_features(frame, tmp_path / f"a{suffix}")
    back = (gpd.read_parquet if suffix == ".parquet" else gpd.read_file)(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(back.to_crs(4326).get_coordinates(), [[9.5, 50]], rtol=0, atol=1e-6)
    assert bool(notes) == (back.crs == 4326)
    assert not notes or (crs != "EPSG:31467" and suffix != ".parquet")


@pytest.mark.parametrize("share", [0.01, 0.3, 0.5])
def test_a_full_disk_under_a_shapefile_is_one_error(tmp_path, share):
    resource = pytest.importorskip("resource")
    x = np.random.default_rng(0).random(3000)
    frame = gpd.GeoDataFrame(
        {"a": x, "b": x, "c": "text"}, geometry=shapely.points(x, x), crs=28992
    )
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    with warnings.catch_warnings(record=True, action="always") as found:
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * 300_000), usual[1]))
        try:
            with pytest.raises(WealdError, match=r"Cannot write .*a\.shp.*disk has room"):
                write_features(frame, tmp_path / "a.shp")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not found


def test_a_shapefile_that_just_fits_the_disk_is_whole(tmp_path):
    resource = pytest.importorskip("resource")
    x = np.arange(3000) * 1e9 / 7
    frame = gpd.GeoDataFrame({"a": x, "b": x, "c": "text"}, geometry=shapely.points(x, x), crs=3857)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (180_000, usual[1]))
    try:
        write_features(frame, tmp_path / "a.shp")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert gpd.read_file(tmp_path / "a.shp").to_dict() == frame.to_dict()
