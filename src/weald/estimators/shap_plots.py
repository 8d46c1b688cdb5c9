"""A forest's SHAP values as the object that shap's plots take."""

from typing import Any

import numpy as np
import shap

from weald.forest.explanation import expected_value, shap_values
from weald.forest.forest import Forest
from weald.schema import tables
from weald.schema.encoding import Schema


def explanation_of(forest: Forest, matrix: Any, threads: int | None) -> shap.Explanation:
    values, base = shap_values(forest, matrix, threads=threads), expected_value(forest)
    data = np.array(tables.dense(matrix), float)
    has_labels = any(kinds is not None for kinds in forest.schema.categories)
    labels = forest.task.labels if forest.n_outputs == 1 else None
    return shap.Explanation(
        values,
        base_values=np.tile(base, (len(values), 1) if values.ndim == 3 else len(values)),
        data=data,
        display_data=_with_labels(forest.schema, data) if has_labels else None,
        feature_names=list(forest.schema.names),
        output_names=None if labels is None else list(map(str, labels)),
    )


def _with_labels(schema: Schema, data: np.ndarray) -> np.ndarray:
    """The cells that the plots print. They place and colour by `data`, with categories numbered."""
    shown = data.astype(object)
    for variable, kinds in enumerate(schema.categories):
        if kinds is not None:
            places = np.nan_to_num(data[:, variable], nan=len(kinds)).astype(np.intp)
            shown[:, variable] = np.array([*kinds, "(missing)"], object)[places]
    return shown
