"""A second run starts just as the first is about to write."""

import pyogrio
import pytest
import rasterio

from weald import WealdError
from weald.data import writing
from weald.mapping import writing as mapping


def refuse_meanwhile(monkeypatch, owner, step, second_run):
    original, refusals = getattr(owner, step), []

    def interrupted(*arguments):
        monkeypatch.setattr(owner, step, original)
        with pytest.raises(WealdError, match="Another run is writing") as refusal:
            second_run()
        refusals.append(refusal)
        return original(*arguments)

    monkeypatch.setattr(owner, step, interrupted)
    return refusals


def test_two_layers_of_one_geopackage(site, tmp_path, monkeypatch):
    model, both = site.train(), tmp_path / "both.gpkg"

    def second():
        model.predict_features(site.plots(), f"{both}::b")

    refusals = refuse_meanwhile(monkeypatch, writing.FeatureWriter, "write", second)
    model.predict_features(site.plots(), f"{both}::a")
    second()
    assert refusals
    assert sorted(pyogrio.list_layers(both)[:, 0]) == ["a", "b"]
    assert not list(tmp_path.glob(".*"))


def test_two_maps_to_one_output(site, tmp_path, monkeypatch):
    first, second, out = site.train("depth"), site.train("cover"), tmp_path / "map.tif"
    refusals = refuse_meanwhile(
        monkeypatch, mapping, "_assemble", lambda: second.predict_raster(out, overwrite=True)
    )
    first.predict_raster(out)
    assert refusals
    with rasterio.open(out) as raster:
        assert raster.read(1, masked=True).min() >= 0 and raster.dtypes == ("float32",)
    assert not list(tmp_path.glob(".*"))


def test_two_runs_to_one_results_folder(site, tmp_path, monkeypatch):
    out = tmp_path / "run"
    refusals = refuse_meanwhile(
        monkeypatch, writing.FeatureWriter, "write", lambda: site.train(out=out, overwrite=True)
    )
    site.train("depth", out)
    assert refusals
    assert not list(out.rglob(".*"))
