"""scikit-learn's own test_forest.py, from the installed package, with weald's classes in place."""

import importlib.util
from unittest import mock

import pytest
from sklearn import ensemble

import weald

NAMES = ["RandomForestClassifier", "RandomForestRegressor"]
NAMES += ["ExtraTreesClassifier", "ExtraTreesRegressor"]

# The tests that weald does not pass, each with its reason. test_fitting.py covers their purpose.
EXCEPTIONS = {
    "test_class_weights_forest": "private: reads _sample_weight",
    "test_max_samples_geq_one": "private: reads _n_samples_bootstrap",
    "test_oob_not_computed_twice": "private: counts calls of _set_oob_score_and_attributes",
    "test_mse_criterion_object_segfault_smoke_test": "private: passes a Cython criterion object",
    "test_forest_multioutput_integral_regression_target": (
        "random stream: redraws each bag from the tree's random_state"
    ),
    "test_estimators_samples": "random stream: grows a tree again from its random_state",
    "test_max_samples_bootstrap": "deliberate: max_samples with bootstrap=False is pasting",
    "test_backend_respected": "deliberate: trees grow on weald's threads, not on a joblib backend",
    "test_fit_categorical_raw_labels_are_reencoded": "private: reads _categorical_encoder",
    "test_invalid_categorical": "wording: weald refuses the same values in its own words",
    "test_no_sparse_with_categorical": "wording: weald refuses this with a ValueError",
    "test_categorical_absolute_error_unsupported": "deliberate: every criterion takes categories",
    "test_extratrees_high_cardinality_categorical": "deliberate: there is no limit of 255 levels",
    "test_warm_start_with_categorical_features_raises": "deliberate: known categories go on",
}


def load_suite():
    specification = importlib.util.find_spec("sklearn.ensemble.tests.test_forest")
    suite = importlib.util.module_from_spec(specification)
    with mock.patch.multiple(ensemble, **{name: getattr(weald, name) for name in NAMES}):
        specification.loader.exec_module(suite)
    return suite


def is_about_embeddings(name):
    """RandomTreesEmbedding is not one of weald's, so its tests would prove nothing."""
    return any(part in name for part in ("random_trees", "random_hasher", "RandomTreesEmbedding"))


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture(autouse=True)
def leave_out_embeddings(request):
    if is_about_embeddings(request.node.name):
        pytest.skip("not one of weald's estimators")


pytestmark = pytest.mark.filterwarnings("ignore")

for _name, _test in vars(load_suite()).items():
    if _name.startswith("test_") and not is_about_embeddings(_name):
        if _name in EXCEPTIONS:
            _test = pytest.mark.xfail(reason=EXCEPTIONS[_name], strict=True)(_test)
        globals()[_name] = _test
