"""One tree of a forest, as the scikit-learn tree that shap, Treelite and `plot_tree` expect."""

from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from sklearn import tree as sklearn_tree
from sklearn.tree import _tree

from weald.engine.prediction.ensemble import Ensemble
from weald.engine.trees import left_children, node_impurities, node_totals, node_values, unpack
from weald.errors import WealdError
from weald.estimators.outputs import labels_of, probabilities_of
from weald.forest.forest import Forest


class TreeView:
    """Predicts with weald's engine, so it also serves trees that scikit-learn cannot hold."""

    forest: Forest  # Of this one tree.
    get_params: Any

    @cached_property
    def tree_(self) -> Any:
        return _scikit_learn_tree(self.forest)

    @property
    def feature_importances_(self) -> np.ndarray:
        return self.forest.impurity_importance.copy()

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        return labels_of(self.forest, self.forest.predict(self.forest.schema.encode(X)))

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        return self.forest.leaves(self.forest.schema.encode(X))[0].astype(np.intp)

    def get_depth(self) -> int:
        return self.forest.grown.trees[0].depth

    def get_n_leaves(self) -> int:
        return len(self.forest.grown.trees[0].leaf_sizes)

    def fit(self, *arguments: Any, **keywords: Any) -> None:
        raise WealdError("A forest's tree cannot be fitted again. Clone it first.")

    def __sklearn_clone__(self) -> Any:
        return getattr(sklearn_tree, type(self).__name__)(**self.get_params())


class _ClassifierView(TreeView):
    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        return probabilities_of(
            self.forest, self.forest.probabilities(self.forest.schema.encode(X))
        )


class DecisionTreeClassifier(_ClassifierView, sklearn_tree.DecisionTreeClassifier):
    pass


class ExtraTreeClassifier(_ClassifierView, sklearn_tree.ExtraTreeClassifier):
    pass


class DecisionTreeRegressor(TreeView, sklearn_tree.DecisionTreeRegressor):
    pass


class ExtraTreeRegressor(TreeView, sklearn_tree.ExtraTreeRegressor):
    pass


def tree_views(forest: Forest, template: Any, parameters: dict[str, Any]) -> list[TreeView]:
    """As in scikit-learn, a classifier's trees know the classes by their places."""
    shared = {name: parameters[name] for name in template.get_params().keys() & parameters.keys()}
    shared.pop("class_weight", None)
    places = tuple(np.arange(len(kinds), dtype=float) for kinds in forest.output_classes)
    attributes: dict[str, Any] = {
        "n_features_in_": len(forest.schema.names),
        "n_outputs_": forest.n_outputs,
        "max_features_": forest.max_features,
    }
    if places:
        attributes["classes_"] = list(places) if len(places) > 1 else places[0]
        attributes["n_classes_"] = np.array([len(kinds) for kinds in places]).squeeze()[()]
    bare = Forest(forest.schema, forest.settings, places, forest.grown, forest.n_training_rows)
    views = []
    for tree in forest.grown.trees:
        view = globals()[type(template).__name__](**shared | {"random_state": tree.number})
        vars(view).update(attributes, labels=forest.output_classes)
        view.forest = replace(bare, grown=replace(forest.grown, trees=[tree]))
        views.append(view)
    return views


def forest_of_views(forest: Forest, views: list[TreeView]) -> Forest:
    """The forest of these trees, which may come from several with the same columns and classes."""
    for view in views:
        if not (
            isinstance(view, TreeView)
            and view.forest.schema == forest.schema
            and view.forest.grown.layout.width == forest.grown.layout.width
            and list(map(list, vars(view)["labels"])) == list(map(list, forest.output_classes))
        ):
            raise WealdError(
                "estimators_ takes trees of weald forests with the same columns and classes."
            )
    if not views:
        raise WealdError("estimators_ needs at least one tree.")
    grown = reduce(Ensemble.joined, (view.forest.grown for view in views))
    settings = replace(forest.settings, n_trees=len(views))
    return Forest(forest.schema, settings, forest.output_classes, grown, forest.n_training_rows)


def _scikit_learn_tree(forest: Forest) -> Any:
    tree, layout = forest.ensemble.trees[0], forest.ensemble.layout
    structure = unpack(tree.nodes, layout)
    if forest.ensemble.level_columns:
        name = forest.schema.names[forest.ensemble.level_columns[0]]
        raise WealdError(
            f"scikit-learn's trees cannot hold splits on categories, such as {name!r}. Use the "
            "forest's own methods (shap_values, to_onnx, weald.plots), or train on numeric codes."
        )
    if forest.needs_float64:
        raise WealdError(
            "scikit-learn's trees round to float32, which would merge values that this forest "
            "tells apart. Use the forest's own methods, or train on X.astype('float32')."
        )
    is_split = structure.is_split
    nodes = np.zeros(len(is_split), _tree.NODE_DTYPE)
    nodes["left_child"] = left_children(is_split)
    nodes["right_child"] = nodes["left_child"] + is_split
    nodes["feature"] = nodes["threshold"] = _tree.TREE_UNDEFINED
    nodes["feature"][is_split], nodes["threshold"][is_split] = structure.columns, structure.tests
    nodes["missing_go_to_left"][is_split] = ~structure.missing_right
    nodes["n_node_samples"] = node_totals(is_split, tree.leaf_sizes)
    nodes["weighted_n_node_samples"] = node_totals(is_split, tree.leaf_weights)
    nodes["impurity"] = node_impurities(tree, is_split)

    widths = np.array(forest.ensemble.class_counts or [1] * layout.width, np.intp)
    values = np.zeros((len(nodes), len(widths), widths.max()))
    values[:, np.arange(widths.max()) < widths[:, None]] = node_values(tree, structure, layout)
    built = _tree.Tree(layout.n_columns, widths, len(widths))
    built.__setstate__(
        {"max_depth": tree.depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return built
