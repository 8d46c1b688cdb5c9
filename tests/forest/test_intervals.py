"""Coverage on real tables, and of a population that weights describe."""

import numpy as np
import pandas as pd
import pytest

import weald


@pytest.mark.parametrize("name", ["diamonds", "bike_sharing", "nyc_flights"])
@pytest.mark.parametrize("min_leaf", [1, 5])
def test_90_percent_intervals_cover_88_to_93_percent(shared_data, name, min_leaf):
    table, shares = pd.read_parquet(shared_data / "tabular" / f"{name}.parquet"), []
    for seed in range(2):
        x = table.sample(7000, random_state=seed)
        y = x.pop("target").to_numpy()
        model = weald.RandomForestRegressor(
            quantiles=True, min_samples_leaf=min_leaf, max_features=1 / 3, random_state=seed
        )
        low, high = model.fit(x[:4000], y[:4000]).predict_interval(x[4000:]).T
        shares.append(np.mean((low <= y[4000:]) & (y[4000:] <= high)))
        assert np.quantile(high - low, 0.9) > 1.5 * np.quantile(high - low, 0.1)
    assert 0.88 <= np.mean(shares) <= 0.93


def population(rng, is_marked):
    """Half of the rows are noisy. The sample has one in ten of those, with weight 10."""
    rows = pd.DataFrame(rng.random((4000, 3)), columns=list("abc"))
    is_noisy = (rows.a if is_marked else rng.random(4000)) > 0.5
    rows["y"] = 3 * rows.b + rng.normal(size=4000) * np.where(is_noisy, 3, 0.5)
    sample = rows.assign(w=np.where(is_noisy, 10, 1))[~is_noisy | (rng.random(4000) < 0.1)]
    return rows, sample


@pytest.mark.parametrize("is_marked", [False, True])
def test_weighted_intervals_cover_the_population(is_marked):
    rng, columns, shares = np.random.default_rng(0), list("abc"), []
    for seed in range(5):
        sample, new = population(rng, is_marked)[1], population(rng, is_marked)[0]
        model = weald.RandomForestRegressor(quantiles=True, random_state=seed, n_jobs=1)
        model.fit(sample[columns], sample.y, sample_weight=sample.w)
        shares.append(new.y.between(*model.predict_interval(new[columns]).T).mean())
    assert 0.885 < np.mean(shares) < 0.935


@pytest.mark.parametrize("options", [{}, {"holdout": 30}, {"group": "team"}, {"model": "boosted"}])
def test_training_covers_the_population_and_reports_its_share(options):
    if "model" in options:
        pytest.importorskip("lightgbm")
    rng = np.random.default_rng(0)
    sample, new = population(rng, False)[1], population(rng, False)[0]
    sample["team"] = np.arange(len(sample)) % 50
    given = {"fields": list("abc"), "weight": "w", "interval": True, "trees": 60}
    model = weald.train(sample, "y", **given, **options)
    found = model.predict_features(new, interval=True)
    assert 0.86 < new.y.between(found.PREDICTED_P05, found.PREDICTED_P95).mean() < 0.95
    assert 0.85 < model.diagnostics.intervals["coverage"]["validation"] < 0.96
    assert model.diagnostics.intervals["calibration"] != "out-of-bag rows"
