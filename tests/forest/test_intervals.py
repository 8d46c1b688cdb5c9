"""Coverage on real tables."""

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
