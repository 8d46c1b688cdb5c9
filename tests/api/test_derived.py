import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import rioxarray

import weald
from tests.api.conftest import CELL, CRS, NORTH, SIDE, WEST
from tests.variables.landscapes import north_up, write_raster
from weald import WealdError, WealdWarning

pytestmark = pytest.mark.filterwarnings("ignore:.* were skipped", "ignore:Use `@`")
INDEX = {"index": "(image_1 - image_2) / (image_1 + image_2 + 1)", "steep": "slope(east)"}


def predictions(table):
    return table.PREDICTED.to_numpy(float, na_value=np.nan)


def reloaded(model, folder):
    model.save(folder / "model.weald", overwrite=True)
    return weald.load(folder / "model.weald")


@pytest.fixture
def visits():
    random = np.random.default_rng(0)
    when = pd.Timestamp("1968-02-20") + pd.to_timedelta(random.integers(0, 10**6, 200), "h")
    table = pd.DataFrame({"when": when, "Mass kg": random.uniform(50, 90, 200)})
    table["height"] = random.uniform(1.5, 2, 200)
    return table.assign(risk=table["Mass kg"] / table.height**2 + when.month)


@pytest.mark.filterwarnings("ignore:All-NaN slice")
@pytest.mark.parametrize("nodata", ["skip", "learn"])
def test_the_median_of_twelve_cloudy_dates(site, tmp_path, nodata):
    random = np.random.default_rng(0)
    red, cloudy = random.integers(1, 9_000, (12, SIDE, SIDE)), random.random((12, SIDE, SIDE)) < 0.5
    cloudy[:, 4:7, 8] = True
    quality = 8 * cloudy + random.integers(0, 8, cloudy.shape)
    model = site.train(
        "depth",
        rasters=[site.raster("red.tif", *red), site.raster("qa.tif", *quality)],
        derive={"clear": "where(bit(qa, 3) == 0, red, nan)", "season": "band_median(clear)"},
        exclude=["red", "qa", "clear"],
        nodata=nodata,
    )
    model, expected = reloaded(model, tmp_path), np.nanmedian(np.where(cloudy, np.nan, red), axis=0)
    assert model.variables == ["season"]
    points, cells = model.predict_features(site.centres()), model.predict_raster().values
    np.testing.assert_array_equal(points.season, expected.ravel())
    np.testing.assert_array_equal(np.isnan(cells), cloudy.all(axis=0))
    np.testing.assert_allclose(cells.ravel(), predictions(points), rtol=1e-6)


@pytest.mark.parametrize("nodata", ["skip", "learn"])
@pytest.mark.parametrize("sampling", ["nearest", "bilinear"])
def test_a_coarse_quality_band_masks_but_sets_no_grid(site, tmp_path, nodata, sampling):
    flags = np.uint8(8 * (np.indices((10, 9)).sum(axis=0) % 3 == 0) + 1)
    qa = write_raster(tmp_path / "qa.tif", flags, north_up(3 * CELL, WEST, NORTH), CRS)
    model = site.train(
        "depth",
        data=site.centres(),
        rasters=[site.east, qa],
        exclude="qa",
        valid="bit(qa, 3) == 0",
        nodata=nodata,
        sampling=sampling,
    )
    valid = np.pad(np.kron(flags == 1, np.ones((3, 3), bool)), ((0, 0), (0, 3)))
    assert model.variables == ["east"]
    np.testing.assert_array_equal(model.trained_features.PREDICTED.notna(), valid.ravel())
    with pytest.warns(WealdWarning, match=f"{np.sum(~valid)} of 900 cells .* not valid"):
        np.testing.assert_array_equal(model.predict_raster().notnull(), valid)
    assert model.predict_raster(constants={"qa": 0}).notnull().all()


def test_a_scenario_recomputes_all_that_follows(site, tmp_path):
    derive = INDEX | {"both": "index + steep"}
    model = reloaded(site.train("depth", derive=derive, exclude=["east", "image"]), tmp_path)
    places, tripled = site.centres(), site.raster("tripled.tif", 3 * site.columns)
    usual = model.predict_features(places)
    assert model.variables == ["index", "steep", "both"]
    assert "east" not in usual
    swapped = model.predict_features(places, rasters={"east": tripled})
    np.testing.assert_allclose(swapped.steep, np.degrees(np.arctan(0.3 * 0.9996)), rtol=1e-6)
    np.testing.assert_allclose(swapped.both, swapped.steep + usual["index"])
    flat = model.predict_features(places, constants={"east": 5, "image_2": 0})
    np.testing.assert_allclose(flat.both, (site.rows / (site.rows + 1)).ravel())
    for scenario in ({"constants": {"steep": 2}}, {"rasters": {"index": tripled}}):
        found = model.predict_features(places, **scenario)
        np.testing.assert_allclose(found.both, found.steep + found["index"])
        np.testing.assert_allclose(
            model.predict_raster(**scenario).values.ravel(), predictions(found), rtol=1e-6
        )
    with pytest.warns(WealdWarning, match="given for 'east' changes no prediction"):
        model.predict_features(places, constants={"east": 5, "steep": 2})
    table = pd.DataFrame(usual[["index", "steep"]])
    matched = model.predict_features(table, match={"index": "index", "steep": "steep"})
    assert matched.PREDICTED.equals(usual.PREDICTED)
    with pytest.raises(WealdError, match=r"character 1 of 'slope\(east\)'.*'east' is no raster"):
        model.predict_features(places, match={"east": "depth"})


def test_a_gap_skips_only_if_it_comes_from_a_raster_that_is_needed(site):
    gappy = site.raster("gappy.tif", np.where(site.columns < 10, -1, site.rows))
    data = site.centres().assign(dose=np.where(site.rows < 5, np.nan, 2).ravel())

    def train(text):
        options = {"rasters": gappy, "exclude": "gappy", "derive": {"v": text}}
        return site.train("depth", data=data, **options)

    assert train("where(x() < 500100, 0, gappy)").trained_features.PREDICTED.notna().all()
    found = (model := train("gappy * dose")).trained_features
    np.testing.assert_array_equal(found.PREDICTED.isna(), (site.columns < 10).ravel())
    np.testing.assert_array_equal(found.v.isna(), ((site.columns < 10) | (site.rows < 5)).ravel())
    with pytest.raises(WealdError, match="lack: 'dose'"):
        model.predict_raster()
    cells = model.predict_raster(rasters={"dose": site.raster("dose.tif", site.rows * 0 + 2)})
    assert cells.equals(model.predict_raster(constants={"dose": 2}))


def test_coordinates_are_in_the_training_crs_and_can_be_mapped(site, tmp_path):
    model = site.train("depth", rasters=None, derive=["e=x()", "n=y()"], exclude="cover")
    model, places = reloaded(model, tmp_path), site.centres()
    found = model.predict_features(places.to_crs(4326))
    np.testing.assert_allclose(found[["e", "n"]], places.get_coordinates(), atol=1e-6, rtol=0)
    cells = model.predict_raster(like=site.east).values.ravel()
    np.testing.assert_allclose(cells, predictions(model.predict_features(places)), rtol=1e-6)
    assert np.corrcoef(cells, places.depth)[0, 1] > 0.9
    assert "through x() and y()" in model.describe()
    with pytest.raises(WealdError, match="No CRS"):
        model.predict_features(places.set_crs(None, allow_override=True))


def test_longitudes_keep_the_convention_of_training():
    table = pd.DataFrame({"lon": np.linspace(-170, 170, 40), "lat": 5.0, "v": np.arange(40.0) ** 2})
    model = weald.train(table, "v", xy="lon,lat", crs=4326, derive="e=x()", trees=3)
    found = model.predict_features(pd.DataFrame({"lon": [200.0, 20], "lat": 5.0}), crs=4326)
    assert found.e.tolist() == [-160, 20]


def test_polygon_cells_keep_their_fields(site):
    plots = site.plots()[:40].assign(age=np.arange(40.0) * 3)
    plots = plots.set_geometry(plots.buffer(4))
    found = site.train(data=plots, derive={"v": "age + east"}).trained_features
    np.testing.assert_array_equal(found.v, found.age + found.east)


def test_a_lazy_map_has_no_seams(site):
    bumpy = site.raster("bumpy.tif", np.random.default_rng(0).random((SIDE, SIDE)) * 9)
    model = site.train("depth", rasters={"east": bumpy, "image": site.image}, derive=INDEX)
    chunked = {"east": bumpy, "image": site.image}
    chunked = {
        name: rioxarray.open_rasterio(path, chunks={"y": 7, "x": 11})
        for name, path in chunked.items()
    }
    lazy = model.predict_raster(rasters=chunked)
    assert len(lazy.chunks[0]) > 1
    np.testing.assert_array_equal(lazy.values, model.predict_raster().values)


def test_a_plain_table_with_dates(visits, tmp_path):
    parts = ["month", "weekday", "hour", "day_of_year"]
    derive = {"bmi": "`mass kg` / height ** 2"} | {part: f"{part}(when)" for part in parts}
    visits.loc[3, ["when", "height"]] = None
    visits.to_csv(tmp_path / "visits.csv", index=False, date_format="%d/%m/%Y %H:%M")
    options = {"exclude": ["when", "height"], "categorical": "weekday", "trees": 10}
    model = weald.train(
        tmp_path / "visits.csv", "risk", derive=derive, valid="mass_kg < 85", **options
    )
    found, valid = model.trained_features, visits["Mass kg"] < 85
    assert model.variables == ["Mass kg", "bmi", *parts]
    assert model.forest.schema.categories[3] == tuple("0123456")
    for part in parts:
        expected = getattr(visits.when.dt, part.replace("weekday", "day_of_week"))
        np.testing.assert_array_equal(found[part].astype(float), expected)
    np.testing.assert_array_equal(found.PREDICTED.notna(), valid)

    model, renamed = reloaded(model, tmp_path), visits.rename(columns={"height": "metres"})
    again = model.predict_features(renamed, match={"height": "metres"})
    np.testing.assert_allclose(predictions(again), predictions(found))
    with pytest.raises(WealdError, match="needs 'height'"):
        model.predict_features(renamed)
    fixed = model.predict_features(renamed, constants={"height": 2, "when": "2020-04-03"})
    np.testing.assert_allclose(fixed.bmi, visits["Mass kg"] / 4)
    assert {*fixed.month} == {4}
    with pytest.raises(WealdError, match="held dates"):
        model.predict_features(visits.assign(when=1.5))


@pytest.mark.filterwarnings("ignore:Output columns take")
def test_trained_features_can_be_fed_back(site, tmp_path):
    first = site.train("depth", tmp_path / "run", derive=INDEX)
    again = site.train("depth", data=tmp_path / "run" / "trained.gpkg", derive=INDEX)
    assert again.trained_features.PREDICTED.equals(first.trained_features.PREDICTED)


def test_a_layer_that_an_expression_uses_is_excluded_despite_a_column_of_its_name(site):
    data = site.plots().assign(east=1.0)
    model = site.train(data=data, rasters=site.east, derive="v=east + 1", exclude="east")
    assert model.variables == ["v"]
    assert model.trained_features.v.max() == SIDE


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"derive": "v=1 + RISK"}, "character 5 .* is the target"),
        ({"derive": ["a=`risk`", "v=a"], "exclude": "a"}, "is the target"),
        ({"valid": "risk < 30"}, "is the target"),
        ({"derive": "v=log(again)"}, "'again' is a copy of the target"),
        ({"derive": "v=OOB_PREDICTED * 2"}, "result of an earlier model"),
        ({"derive": "Risk=height"}, "name of the target"),
        ({"derive": "PREDICTED=height"}, "name of a result"),
        ({"derive": "height=log(height)"}, "already stands for"),
        ({"derive": ["a=b", "b=height"]}, "not derived yet"),
        ({"derive": "v=hieght"}, "Did you mean 'height'"),
        ({"derive": "v=sex + 1"}, "neither numbers nor dates"),
        ({"derive": "v=when > 2020"}, "date is compared with a number"),
        ({"derive": "v=slope(height)"}, "'height' is no raster"),
        ({"derive": "v=x()"}, "no locations"),
        ({"derive": "height >= 2"}, "takes NAME=EXPRESSION"),
        ({"valid": "height > 9"}, "every row fails"),
    ],
)
def test_refusals(visits, options, said):
    visits = visits.assign(again=visits.risk, sex=["f", "m"] * 100)
    visits = visits.assign(PREDICTED=visits.risk + 1, OOB_PREDICTED=visits.risk + 2)
    with pytest.raises(WealdError, match=said):
        weald.train(visits, "risk", **options)


def test_a_derived_variable_takes_a_columns_name_only_if_that_is_excluded(visits):
    with pytest.raises(WealdError, match="both a column"):
        weald.train(visits, "risk", derive="when=height")
    with pytest.warns(WealdWarning, match="when_input"):
        model = weald.train(visits, "risk", derive="when=height", exclude="when", trees=3)
    assert model.variables == ["Mass kg", "height", "when"]


def test_heights_beside_a_crs_in_feet_need_a_unit(site):
    dem, places = (
        site.raster("dem.tif", site.rows, crs=2264),
        site.plots().set_crs(2264, allow_override=True),
    )
    with pytest.raises(WealdError, match=r"slope\(dem \* 0.3048\)"):
        site.train("depth", data=places, rasters=dem, derive="v=slope(dem)")
    model = site.train("depth", data=places, rasters=dem, derive="v=slope(dem * 0.3048)")
    assert not any("0.3048" in note for note in model.diagnostics.data["notes"])


def test_a_mistake_of_form_is_named_before_anything_is_read(tmp_path):
    with pytest.raises(WealdError, match="never closed"):
        weald.train(tmp_path / "absent.csv", "y", derive="v=(a")


def test_a_target_that_is_put_together_again_is_noticed(visits):
    visits["risk"] = visits.height + visits["Mass kg"]
    with pytest.raises(WealdError, match="'v' is a copy of the target"):
        weald.train(visits, "risk", derive="v=height + `Mass kg`", trees=3)


HOSTILE = {
    "import": [["v", "__import__('pathlib').Path('ran').touch()"]],
    "call": [["v", "exec(height)"]],
    "attribute": [["v", "height.__class__"]],
    "lambda": [["v", "(lambda: 1)()"]],
    "long": [["v", "height+" * 10**6 + "1"]],
    "brackets": [["v", "(" * 1_900 + "1" + ")" * 1_900]],
    "signs": [["v", "-" * 3_900 + "1"]],
    "powers": [["v", "2**" * 1_300 + "2"]],
    "comparisons": [["v", "1<(" * 45 + "1" + ")<1" * 45]],
    "window": [["v", "focal_mean(height, 999999999)"]],
    "many": [[f"v{i}", "1"] for i in range(50_000)],
    "bands": [[f"v{i}", f"wide * {i}"] for i in range(1_000)],
    "circle": [["v", "w"], ["w", "v"]],
    "no text": [["v", 5]],
}


@pytest.mark.parametrize("derive", HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_model_file_is_refused(visits, tmp_path, monkeypatch, derive):
    monkeypatch.chdir(tmp_path)
    weald.train(visits, "risk", derive="v=height * 2", trees=1, holdout=0).save("good.weald")
    with zipfile.ZipFile("good.weald") as good, zipfile.ZipFile("bad.weald", "w") as bad:
        header = json.loads(good.read("model.json"))
        header["metadata"]["formulas"]["derive"] = derive
        header["metadata"]["formulas"]["names"]["wide"] = [f"w{i}" for i in range(1_000)]
        for name in good.namelist():
            bad.writestr(name, json.dumps(header) if name == "model.json" else good.read(name))
    with pytest.raises(WealdError, match=r"bad\.weald") as refusal:
        weald.load("bad.weald")
    assert len(str(refusal.value)) < 1_000
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.weald", "good.weald"]
