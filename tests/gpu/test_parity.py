"""The GPU gives the CPU's bits. Without a GPU these skip, and `test_toolkit` simulates them."""

import copy
import gc
import pickle
import shlex
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import rasterio
from scipy import sparse
from typer.testing import CliRunner

import weald
from weald import RandomForestClassifier, RandomForestRegressor
from weald.cli.commands import app

pytestmark = pytest.mark.filterwarnings("ignore:.*new categor", "ignore:overflow encountered")

SMALL = {"n_estimators": 3, "max_depth": 6, "random_state": 0}


@pytest.fixture(autouse=True)
def batches(monkeypatch):
    """The shape of each batch of keys that goes to the GPU. No test may pass without one."""
    if not pytest.importorskip("numba.cuda").is_available():
        pytest.skip("there is no GPU")
    from weald.gpu.card import Lane

    shapes, start = [], Lane.start

    def counted(lane, trees, keys, *rest):
        shapes.append(keys.shape)
        start(lane, trees, keys, *rest)

    monkeypatch.setattr(Lane, "start", counted)
    yield shapes
    assert shapes


@pytest.fixture
def sent(monkeypatch, batches):
    """How many trees go to the GPU each time. Batches shrink to a few rows."""
    from weald.gpu import card, predicting

    counts, send = [], predicting._send
    monkeypatch.setattr(
        predicting, "_send", lambda ensemble: counts.append(len(ensemble.trees)) or send(ensemble)
    )
    monkeypatch.setattr(card, "_MOST_BATCH_BYTES", 256)
    return counts


def numbers(n_rows, seed):
    return np.random.default_rng(seed).normal(size=(n_rows, 3)).astype(np.float32)


def with_blanks(n_rows, seed):
    table = numbers(n_rows, seed)
    return np.where(np.random.default_rng(seed).random(table.shape) < 0.2, np.nan, table)


def close_numbers(n_rows, seed):
    """Float32 cannot tell them apart."""
    return 1 + with_blanks(n_rows, seed).astype(np.float64) * 1e-11


def mostly_zeros(n_rows, seed):
    table = with_blanks(n_rows, seed)
    return sparse.csr_array(np.where(np.abs(table) < 0.7, 0, table))


def with_levels(n_levels, others=with_blanks):
    """Later tables have blanks and new categories too."""

    def make(n_rows, seed):
        table = pd.DataFrame(others(n_rows, seed)[:, :2], columns=["a", "b"])
        codes = np.random.default_rng(seed).permutation(max(n_rows, n_levels))[:n_rows] % n_levels
        table["kind"] = pd.Series([f"k{code}" for code in codes], dtype=object)
        table.loc[::9, "kind"] = None
        table.loc[1 : seed * 2, "kind"] = "new"
        return table

    return make


def noise(*shape):
    return np.random.default_rng(7).normal(size=shape)


def assert_same_bits(found, expected):
    if isinstance(expected, list):
        found, expected = np.hstack(found), np.hstack(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


def assert_parity(forest, rows):
    on_cpu = copy.copy(forest).set_params(device="cpu")
    for method in {"predict", "predict_proba"} & set(dir(forest)):
        assert_same_bits(getattr(forest, method)(rows), getattr(on_cpu, method)(rows))


TABLES = {
    "numbers": numbers,
    "blanks": with_blanks,
    "float64": close_numbers,
    "sparse": mostly_zeros,
    "masked levels": with_levels(5),
    "levels as bits": with_levels(60),
    "levels beside float64": with_levels(60, close_numbers),
}


@pytest.mark.parametrize("kind", TABLES)
def test_each_kind_of_table(kind):
    forest = RandomForestRegressor(**SMALL, device="cuda").fit(TABLES[kind](400, 0), noise(400))
    ensemble = forest.forest_.ensemble
    assert ensemble.layout.is_wide == ("float64" in kind)
    assert bool(ensemble.level_columns) == ("levels" in kind)
    assert ensemble.packed.has_lists == kind.startswith("levels")
    assert_parity(forest, TABLES[kind](30, 1))


def test_levels_that_are_kept_as_lists():
    """A few rare levels among very many are quicker to list than to mark."""
    codes = np.tile(np.arange(2000), 3)
    rare = np.array([3, 700, 701, 1200, 1999])
    table = pd.DataFrame({"kind": pd.Categorical(codes)})
    forest = RandomForestRegressor(**SMALL, bootstrap=False, device="cuda")
    forest.fit(table, np.isin(codes, rare) * 1.0)
    assert forest.forest_.ensemble.trees[0].subsets[0] == len(rare)
    rows = table.iloc[[0, *rare, *rare - 1]]
    assert forest.predict(rows).tolist() == np.isin(rows["kind"], rare).tolist()
    assert_parity(forest, rows)


@pytest.mark.parametrize(
    ("kind", "y", "options"),
    [
        (RandomForestClassifier, noise(200).round().clip(-1, 1), {}),
        (RandomForestClassifier, noise(200) > 0, {"n_estimators": 4, "voting": "hard"}),
        (RandomForestClassifier, noise(200) > 0, {"n_estimators": 2, "max_depth": None}),
        (RandomForestClassifier, noise(200, 2).round().clip(-1, 1), {}),
        (weald.ExtraTreesRegressor, noise(200, 3), {}),
        (RandomForestRegressor, noise(200) * 1e-310, {}),
        (RandomForestRegressor, np.full(200, 1.7e308), {}),
    ],
    ids=["classes", "hard", "ties", "class outputs", "number outputs", "subnormal", "huge"],
)
def test_each_kind_of_target(kind, y, options):
    forest = kind(**SMALL | options, device="cuda").fit(with_blanks(200, 0), y)
    assert_parity(forest, with_blanks(20, 1))


def test_threads_share_the_trees_and_the_lanes(sent, batches):
    from weald.gpu import predicting

    forest = RandomForestRegressor(**SMALL, n_jobs=2, device="cuda")
    forest.fit(with_blanks(200, 0), noise(200))
    tables = [np.vstack([numbers(15, seed), with_blanks(15, seed)]) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda rows, forest=forest: assert_parity(forest, rows), tables))
    assert sent == [3]
    assert len(batches) == 15  # Of six rows each.
    assert {stride for _, stride in batches} == {4, 8}

    assert_parity(pickle.loads(pickle.dumps(forest)), tables[0][:1])
    gc.collect()
    held = len(predicting._sent)
    del forest
    gc.collect()
    assert len(predicting._sent) == held - 1


def test_bad_rows_are_refused_and_spoil_no_later_batch(sent):
    forest = RandomForestRegressor(**SMALL, device="cuda").fit(numbers(200, 0), noise(200))
    with pytest.raises(weald.WealdError, match="infinity"):
        forest.predict(np.vstack([numbers(12, 1), np.full(3, np.inf)]))
    assert_parity(forest, numbers(25, 2))


def test_a_full_card_is_named(monkeypatch):
    from numba import cuda
    from numba.cuda.cudadrv.driver import CudaAPIError

    def refuse(array):
        error = CudaAPIError(2, "out of memory")
        error.code = 2  # The simulator's class lacks it.
        raise error

    forest = RandomForestRegressor(**SMALL, device="cuda").fit(numbers(200, 0), noise(200))
    with monkeypatch.context() as patch, pytest.raises(weald.WealdError, match="free memory"):
        patch.setattr(cuda, "to_device", refuse)
        forest.predict(numbers(5, 1))
    assert_parity(forest, numbers(5, 1))


def farms(n_classes):
    table = with_levels(5)(300, 0)
    amounts = table["a"].fillna(2) + (table["kind"] == "k1") + noise(300) / 4
    return table.assign(y=pd.qcut(amounts, n_classes).astype(str) if n_classes else amounts)


def train(table, **options):
    return weald.train(table, "y", trees=3, max_depth=4, holdout=0, **options)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_boosted_trees(n_classes):
    model = train(farms(n_classes), model="boosted", nodata="learn", device="cuda")
    rows, extras = (
        with_levels(5)(20, 1),
        {"probabilities": n_classes > 0, "explain": n_classes == 2},
    )
    found = model.predict_features(rows, device="cuda", **extras)
    pd.testing.assert_frame_equal(found, model.predict_features(rows, **extras), check_exact=True)


def run(line):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_the_command_decides_for_its_own_run(tmp_path, monkeypatch, batches):
    monkeypatch.chdir(tmp_path)
    model = train(farms(0), nodata="learn", interval=True, applicability=True, device="cuda")
    model.save("model.weald")
    with_levels(5)(20, 1).to_csv("new.csv", index=False)
    for extras in ("--applicability", "--interval --explain"):
        line, before = f"predict model.weald new.csv --overwrite {extras}", len(batches)
        run(f"{line} --out cpu.csv")
        assert len(batches) == before
        run(f"{line} --out gpu.csv --device cuda")
        assert (tmp_path / "gpu.csv").read_bytes() == (tmp_path / "cpu.csv").read_bytes()


def test_a_map_sends_its_trees_once(tmp_path, monkeypatch, sent, batches):
    monkeypatch.chdir(tmp_path)
    cells = np.full((1, 2, 1500), np.nan, np.float32)  # Mostly nodata, across several tiles.
    cells[:, :, ::100] = noise(2, 15)
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)}
    with rasterio.open("a.tif", "w", "GTiff", 1500, 2, 1, dtype="float32", **grid) as raster:
        raster.write(cells)
    train(farms(3).dropna(), fields=["a"]).save("model.weald")
    for device in ("cpu", "cuda"):
        options = f"--out {device}.tif --probabilities --threads 2 --device {device}"
        run(f"map model.weald --raster a=a.tif {options}")
    assert sent == [3]
    assert sum(n_rows for n_rows, _ in batches) == 30
    maps = sorted(tmp_path.glob("cuda*.tif"))
    assert len(maps) > 1
    for path in maps:
        with rasterio.open(path) as found, rasterio.open(f"cpu{path.name[4:]}") as expected:
            assert_same_bits(found.read(), expected.read())
