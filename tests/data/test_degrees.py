"""Coordinates in degrees and minutes, and ODK's geometries."""

import pandas as pd
import pytest

from tests.data.frames import iter_features, read_features
from weald.errors import WealdError

pytestmark = pytest.mark.filterwarnings("error")
SOUTH = [  # 55 / 60 + 12 / 3600 = 0.92
    *("33°55'12\"S", "33° 55' 12.0\" s", "S33°55.2'", "33.92°S", "33,92 S", "-33°55'12''"),
    *("33 55 12 S", "-33:55:12", "33d55'12\"S", "33º55\N{PRIME}12\N{DOUBLE PRIME}S"),
]


@pytest.mark.parametrize("latitude", SOUTH)
def test_degrees_and_minutes_are_read(latitude):
    table = pd.DataFrame({"x": ["18°25'30\"E", "-0°30'", "7.5", "n/a"], "y": latitude})
    points = read_features(table, xy="x,y", crs=4326).geometry
    assert points.x[:3].tolist() == pytest.approx([18.425, -0.5, 7.5])
    assert points.y[:3].tolist() == pytest.approx([-33.92] * 3)
    assert points[3] is None


@pytest.mark.parametrize("mark", ",;\t")
@pytest.mark.parametrize("is_quoted", [False, True])
def test_the_mark_of_seconds_opens_no_quote(read, mark, is_quoted):
    cells = ["18°25'30\"W", SOUTH[0]]
    cells = ['"{}"'.format(cell.replace('"', '""')) if is_quoted else cell for cell in cells]
    rows = [["x", "y", "n"], *([*cells, str(n)] for n in range(3))]
    frame = read("\n".join(map(mark.join, rows)), xy="x,y")
    assert frame.total_bounds.tolist() == pytest.approx([-18.425, -33.92] * 2)
    assert frame["n"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("x", "crs", "message"),
    [
        ("33°55'S", 4326, "longitude first"),
        ("18°75'E", 4326, "no angle"),
        ("-18°25'E", 4326, "no angle"),
        ("about 18", 4326, "no angle"),
        ("18°25'E", 32734, "is in degrees"),
    ],
)
def test_a_wrong_angle_is_refused(x, crs, message):
    with pytest.raises(WealdError, match=message):
        read_features(pd.DataFrame({"x": ["18°E", x], "y": 1.0}), xy="x,y", crs=crs)


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_odk_gives_points_lines_and_polygons(read, tmp_path, name):
    a, b, c = "-33.5 18.25 12.0 4.5", "-33.75 18.5 0 0", "-33.25 18.5 -3.1 10"
    cells = [f"{a};{b};{c};{a};", a, f"{a}; {b}", ""]
    frame = read("n,place\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)), name)
    assert frame.crs == "EPSG:4326"
    assert frame.geometry.to_wkt()[:3].tolist() == [
        "POLYGON ((18.25 -33.5, 18.5 -33.75, 18.5 -33.25, 18.25 -33.5))",
        "POINT (18.25 -33.5)",
        "LINESTRING (18.25 -33.5, 18.5 -33.75)",
    ]
    assert {each.crs for each in iter_features(tmp_path / name, batch_rows=1)} == {frame.crs}
    with pytest.raises(WealdError, match=r"row 3 .* not a point"):
        read(f"n,place\n1,{a}\n2,{b}\n3,{a};-33.7\n")
