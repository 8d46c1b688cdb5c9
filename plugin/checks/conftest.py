import os
import shutil
import subprocess
from pathlib import Path

import pytest
from application import PLUGINS
from desktop import ENVIRONMENT, add
from processing.core.Processing import Processing
from processing.core.ProcessingConfig import ProcessingConfig
from qgis import utils
from qgis.core import QgsProject, QgsRasterLayer, QgsSettings, QgsVectorLayer

DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "spatial" / "nc_landsat"


@pytest.fixture(scope="session", autouse=True)
def installed():
    shutil.unpack_archive(os.environ["CHECK_ZIP"], PLUGINS)
    Processing.initialize()
    utils.plugin_paths = [str(PLUGINS)]
    utils.updateAvailablePlugins()
    assert utils.loadPlugin("weald_qgis")
    assert utils.startPlugin("weald_qgis")
    ProcessingConfig.setSettingValue("WEALD_ENVIRONMENT", str(ENVIRONMENT))
    QgsSettings().sync()


@pytest.fixture(autouse=True)
def empty_project():
    yield
    for layer in QgsProject.instance().mapLayers().values():
        if isinstance(layer, QgsVectorLayer):
            layer.rollBack()
    QgsProject.instance().clear()


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "l'été = 2000"
    shutil.copytree(DATA, folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    return folder


@pytest.fixture(scope="session")
def weald(data):
    """The command, as a terminal without QGIS would run it."""

    def call(*words):
        command = [ENVIRONMENT / "bin" / "weald", *words]
        subprocess.run(command, cwd=data, env={"HOME": os.environ["HOME"]}, check=True)

    return call


@pytest.fixture(scope="session")
def by_command(weald, data):
    """A folder with the command's model and map."""
    polygons, bands = "landsat96_polygons.shp", "landsat_multiband.tif"
    weald("train", polygons, "--target", "label", "--raster", bands, "--out", "run")
    weald("map", "run/model.weald", "--out", "run/cover.tif")
    return data / "run"


@pytest.fixture
def bands(data):
    return add(QgsRasterLayer(str(data / "landsat_multiband.tif"), "band"))


@pytest.fixture
def polygons(data):
    return add(QgsVectorLayer(str(data / "landsat96_polygons.shp"), "polygons"))
