import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as peer

from tests.tasks.scores import score, task_of
from weald.wording import listing, number, percent

skill = task_of(["a", "b"]).skill
seeds = st.integers(0, 10**6)


@given(seeds, st.sampled_from([0, 1e7]))
def test_regression_figures_match_scikit_learn_and_scipy(seed, offset):
    rng = np.random.default_rng(seed)
    observed = rng.normal(size=30) + offset
    predicted = offset + 0.4 * (observed - offset) + rng.normal(size=30)
    line = stats.linregress(observed, predicted)
    expected = {
        "rows": 30,
        "r2": peer.r2_score(observed, predicted),
        "rmse": peer.root_mean_squared_error(observed, predicted),
        "mse": peer.mean_squared_error(observed, predicted),
        "mae": peer.mean_absolute_error(observed, predicted),
        "bias": np.mean(predicted - observed),
        "slope": line.slope,
        "intercept": line.intercept,
        "line_r2": line.rvalue**2,
        "standard_error": line.stderr,
        "p_value": line.pvalue,
    }
    assert score(observed, predicted, None) == pytest.approx(expected)


@given(seeds, st.integers(2, 6))
def test_class_figures_match_scikit_learn(seed, count):
    rng = np.random.default_rng(seed)
    observed = np.arange(200) % count * (rng.random(200) < 0.8)
    predicted = np.where(rng.random(200) < 0.6, observed, rng.integers(count, size=200))
    found = score(observed, predicted, list("abcdef"[:count]))

    assert found["accuracy"] == pytest.approx(peer.accuracy_score(observed, predicted))
    assert found["mcc"] == pytest.approx(peer.matthews_corrcoef(observed, predicted))
    assert found["f1"] == pytest.approx(peer.f1_score(observed, predicted, average="macro"))
    balanced = peer.balanced_accuracy_score(observed, predicted)
    assert found["balanced_accuracy"] == pytest.approx(balanced)
    assert found["confusion_matrix"] == peer.confusion_matrix(observed, predicted).tolist()
    for index, record in enumerate(found["classes"]):
        pair = observed == index, predicted == index
        assert record == pytest.approx(
            {
                "class": "abcdef"[index],
                "rows": pair[0].sum(),
                "sensitivity": peer.recall_score(*pair),
                "precision": peer.precision_score(*pair),
                "f1": peer.f1_score(*pair),
                "accuracy": peer.accuracy_score(*pair),
                "mcc": peer.matthews_corrcoef(*pair),
            }
        )


def test_undefined_figures_are_none():
    constant = score(np.full(3, 0.1), np.array([0.1, 0.2, 0.3]), None)
    assert constant["r2"] is constant["slope"] is constant["p_value"] is None
    assert score(np.array([1.0]), np.array([3.0]), None)["rmse"] == 2
    absent = score(np.array([0, 0]), np.array([0, 0]), ["a", "b"])
    assert absent["classes"][1]["sensitivity"] is None
    assert skill(absent) is None


def test_skill_is_the_share_of_a_blind_guess_error_removed():
    observed = np.array([0] * 8 + [1] * 2)
    assert skill(score(observed, np.array([0] * 9 + [1]), ["a", "b"])) == pytest.approx(0.5)


def test_figures_are_spelled_for_reading():
    spelled = [number(value) for value in (0, 100, 0.012345, 20240131, -1.5, 1e-9, None)]
    assert spelled == ["0", "100", "0.01235", "20,240,131", "-1.5", "1e-09", "NA"]
    assert [percent(share) for share in (0, 1e-6, 0.25, 0.99999, 1)] == [
        "0.0%",
        "<0.1%",
        "25.0%",
        ">99.9%",
        "100.0%",
    ]
    assert [listing(list("abcdefg")[:n]) for n in (1, 3, 7)] == [
        "a",
        "a, b and c",
        "a, b, c, d, e and 2 more",
    ]
