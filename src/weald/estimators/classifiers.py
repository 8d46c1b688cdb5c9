"""Forests that predict classes."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn import ensemble
from sklearn.utils import compute_sample_weight

from weald.errors import WealdError
from weald.estimators.analyses import AnalysedForest
from weald.estimators.outputs import labels_of, probabilities_of
from weald.estimators.parameters import constraints
from weald.forest.forest import Forest
from weald.forest.targets import read_target, read_weights


class _Classifier(AnalysedForest):
    _task = "classification"
    _parameter_constraints: ClassVar[dict[str, Any]] = constraints(
        ensemble.RandomForestClassifier._parameter_constraints, _task
    )
    classes_: Any
    n_outputs_: int
    class_weight: Any

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest probability."""
        places = self.forest_.predict(self._encode(X), self.n_jobs)
        return labels_of([self.classes_] if self.n_outputs_ == 1 else self.classes_, places)

    def predict_proba(self, X: Any) -> Any:
        """`(rows, classes)` in the order of `classes_`, or a list of those for several outputs."""
        forest = self.forest_
        return probabilities_of(forest, forest.probabilities(self._encode(X), self.n_jobs))

    def _checked_outputs(self, y: Any) -> np.ndarray:
        outputs = super()._checked_outputs(y)
        if _has_fractions(outputs):
            raise WealdError(
                "Unknown label type: continuous. A classifier needs classes; for a target with "
                "fractions, use a regressor."
            )
        return outputs

    def _row_weights(self, outputs: np.ndarray, sample_weight: Any) -> Any:
        if isinstance(self.class_weight, str) and self.warm_start:
            message = "With warm_start, balanced class weights follow the data of each fit alone."
            warnings.warn(message, stacklevel=3)
        if not isinstance(self.class_weight, dict | list):
            return sample_weight
        weights = read_weights(sample_weight, len(outputs))
        return compute_sample_weight(self.class_weight, outputs) * (
            1 if weights is None else weights
        )

    def _score_values(self, forest: Forest, values: np.ndarray, outputs: np.ndarray) -> float:
        if forest.n_outputs > 1 and max(forest.ensemble.class_counts) > 2:
            raise WealdError(
                "The type of target cannot be used to compute OOB estimates: several outputs "
                "must each have two classes."
            )
        truth = read_target(outputs, len(outputs), forest.settings, forest.output_classes).values
        winners = forest.ensemble.winners(values)
        if not callable(self.oob_score):
            return float((winners == truth).all(axis=1).mean())
        return self.oob_score(
            *((truth, winners) if outputs.ndim > 1 else (truth[:, 0], winners[:, 0]))
        )

    def _describe(self, forest: Forest) -> dict[str, Any]:
        classes = [kinds.copy() for kinds in forest.output_classes]
        counts = list(forest.ensemble.class_counts)
        is_single = len(classes) == 1
        attributes = {
            "classes_": classes[0] if is_single else classes,
            "n_classes_": counts[0] if is_single else counts,
        }
        if forest.out_of_bag is not None:
            shares = probabilities_of(forest, forest.out_of_bag.values.copy())
            if not is_single:
                padded = [
                    np.pad(part, [(0, 0), (0, max(counts) - part.shape[1])]) for part in shares
                ]
                shares = np.stack(padded, axis=-1)
            attributes["oob_decision_function_"] = shares
        return attributes


def _has_fractions(outputs: np.ndarray) -> bool:
    if outputs.dtype == object and outputs.size and isinstance(outputs.flat[0], float):
        outputs = np.array(outputs.tolist())
    return outputs.dtype.kind == "f" and bool(np.isfinite(outputs).all() and (outputs % 1).any())


class RandomForestClassifier(_Classifier, ensemble.RandomForestClassifier):
    """A random forest of classification trees, with all the parameters of scikit-learn's.

    It also takes text columns and blanks as they are, and uses every core unless `n_jobs` or an
    enclosing limit says otherwise. docs/estimators.md describes the added parameters and methods.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        row_sampling: str = "random",
        feature_sampling: str = "node",
        root_feature: str | int | None = None,
        voting: str = "soft",
        quantiles: bool = False,
        device: str = "cpu",
    ) -> None:
        self._set_parameters(locals())


class ExtraTreesClassifier(_Classifier, ensemble.ExtraTreesClassifier):
    """`RandomForestClassifier` with random thresholds, and by default all rows in each tree."""

    _draws_thresholds = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        row_sampling: str = "random",
        feature_sampling: str = "node",
        root_feature: str | int | None = None,
        voting: str = "soft",
        quantiles: bool = False,
        device: str = "cpu",
    ) -> None:
        self._set_parameters(locals())
