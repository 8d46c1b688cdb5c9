"""The records of diagnostics.json. They are dictionaries, so json and pandas take them as they are.

A loaded model's records are checked against these types. Older files lack a key that is added
later, so it must be `NotRequired`, or in a class with `total=False`.

The evaluation turns NumPy values and NaN into JSON data, so a record may be made with them.

A key that is annotated with a label and a function that spells it is shown in the tables of scores.
"""

from typing import Annotated, NotRequired, TypedDict

from weald.wording import fixed, number, p_value, percent

Figure = float | None
"""None where the figure is undefined."""

_OfClass = TypedDict("_OfClass", {"class": str})
Curve = TypedDict("Curve", {"class": str | None, "mean": list[float]})


class _OfRows(TypedDict):
    rows: Annotated[int, "Rows", number]


class ClassScore(_OfClass, _OfRows):
    """One class against all the others."""

    sensitivity: Annotated[Figure, "Sensitivity (producer's accuracy)", percent]
    precision: Annotated[Figure, "Precision (user's accuracy)", percent]
    f1: Annotated[Figure, "F1", fixed]
    accuracy: Annotated[Figure, "Accuracy", percent]
    mcc: Annotated[Figure, "MCC", fixed]


class Figures(TypedDict, total=False):
    """Classes have the figures down to the confusion matrix, and numbers have the rest.

    A suitability has `presences`, `tss`, `auc` and `boyce`.
    """

    presences: Annotated[int, "Presences", number]
    accuracy: Annotated[float, "Accuracy", percent]
    baseline_accuracy: float
    balanced_accuracy: Annotated[Figure, "Balanced accuracy", percent]
    f1: Annotated[Figure, "Mean F1", fixed]
    mcc: Annotated[Figure, "MCC", fixed]
    kappa: Annotated[Figure, "Kappa", fixed]
    tss: Annotated[Figure, "TSS", fixed]
    auc: Annotated[Figure, "AUC", fixed]
    boyce: Annotated[Figure, "Boyce index", fixed]
    average_precision: Annotated[Figure, "Average precision", fixed]
    brier: Annotated[Figure, "Brier score", fixed]
    log_loss: Annotated[Figure, "Log loss", fixed]
    classes: list[ClassScore]
    confusion_matrix: list[list[int]] | None
    r2: Annotated[Figure, "R²", fixed]
    rmse: Annotated[Figure, "RMSE", number]
    mae: Annotated[Figure, "MAE", number]
    mse: Figure
    bias: Annotated[Figure, "Mean error", lambda value: number(value, 3)]
    slope: Annotated[Figure, "Slope", fixed]
    intercept: Figure
    standard_error: Annotated[Figure, "Standard error", lambda value: number(value, 2)]
    p_value: Annotated[Figure, "p-value", p_value]
    coverage: Annotated[Figure, "Inside the 90% interval", percent]  # Only of a prediction.
    line_r2: Annotated[Figure, "r² of the line", fixed]


class Design(TypedDict, total=False):
    """How the rows of a test were split. Only spatial folds have the keys from `clusters` on."""

    method: str
    folds: int
    trees: int
    not_validated: list[str]
    column: str  # Of the user's folds, or of the times.
    date: bool
    horizon: float  # The median time from the last training row to a tested one.
    distance: float  # The median distance from a tested row to the nearest training row.
    distance_unit: str | None
    clusters: int | None
    is_validation: bool
    shared_places: bool
    area: str
    median_distance: dict[str, float]


class Part(_OfRows, Figures):
    """The figures of one region or one period."""

    fold: int
    start: NotRequired[float]
    end: NotRequired[float]


class Score(_OfRows, Figures, Design):
    """The result of one test."""

    bounds: NotRequired[dict[str, list[float]]]  # By figure, its 95% range.
    by_region: NotRequired[list[Part]]
    by_period: NotRequired[list[Part]]


class Autocorrelation(TypedDict):
    morans_i: float
    expected: float
    p_value: Figure
    places: int
    neighbours: int


class RocCurve(_OfClass):
    auc: float
    false_positive_rate: list[float]
    sensitivity: list[float]


class CalibrationBin(_OfRows):
    """Rows with like predictions. The ends hold 80% of their numbers, or 95% surely their share."""

    predicted: Figure
    observed: Figure
    low: Figure
    high: Figure


class RunSummary(Figures):
    run: int
    seed: int
    test: str
    kept: bool


class Finding(TypedDict):
    topic: str
    level: str  # "summary" or "warning"
    text: str


class DataFacts(TypedDict):
    source: str
    rows: int
    trained_rows: int
    groups: int | None
    row_noun: str
    group_noun: str
    class_rows: list[int] | None
    weighted: bool
    categories: dict[str, int]
    origins: dict[str, str]
    unused: dict[str, str]
    notes: list[str]
    drawn_polygons: NotRequired[bool]
    no_spatial_folds: NotRequired[str | None]  # Why located data has none.
    descriptions: NotRequired[dict[str, str]]  # Of bands, by variable.
    class_names: NotRequired[dict[str, dict[str, str]]]  # By variable, and then by code.


class ModelFacts(TypedDict):
    kind: str
    trees: int
    leaf_size: float
    max_depth: int | None
    depth_min: int
    depth_max: int
    depth_mean: float
    sample_share: float
    bootstrap: bool | int  # Python callers may give 0 or 1.
    variables_per_split: int
    holdout: float
    balanced: NotRequired[bool]  # Whether the classes were made to weigh the same.
    has_bags: NotRequired[bool]  # Whether some trees left some rows out.
    seed: int
    rounds: NotRequired[int]  # This and the next two are of boosted trees.
    most_rounds: NotRequired[int]
    learning_rate: NotRequired[float]
    leaves: NotRequired[int]  # The most in a boosted tree.
    transform: NotRequired[str]
    monotone: NotRequired[dict[str, str]]
    monotone_class: NotRequired[str]  # The class whose probability follows those directions.
    explained: NotRequired[str]  # What explanations sum to, where that is not the prediction.


class TuningCandidate(TypedDict):
    choice: str  # What it competed in: a forest's "settings", "boosting" or "model".
    judged_on: str
    model: str
    variables_per_split: int
    leaf_size: float
    extra_trees: bool
    max_depth: int | None
    leaves: NotRequired[int]  # This and the next are for boosted trees.
    rare_share: NotRequired[float]  # No category with a smaller share of the rows is singled out.
    trees: int
    loss: Figure
    gain: Figure  # Over the first candidate of its choice.
    gain_std: Figure
    chosen: bool


class SelectionStep(TypedDict):
    judged_on: str
    variables: int
    dropped: list[str]  # Since the step before.
    loss: Figure
    loss_std: Figure  # Of its difference from the least.
    chosen: bool


class Intervals(TypedDict):
    nominal: float
    calibration: str
    coverage: dict[str, float]  # By test, the hardest first.
    by_fold: list[float]
    width: Figure


class OutOfBagError(TypedDict):
    trees: int
    error: Figure
    r2: NotRequired[Figure]
    classes: NotRequired[dict[str, Figure]]
    tree_error: NotRequired[Figure]


class Importance(TypedDict):
    variable: str
    permutation: Figure
    permutation_std: Figure  # Its standard error; in files without the next key, over shuffles.
    clear_of_noise: NotRequired[bool | None]
    impurity: Figure
    skill_alone: Figure
    over_runs: dict[str, Figure] | None


class Dependence(TypedDict):
    variable: str
    categorical: bool
    values: list[float] | list[str]
    curves: list[Curve]
    date: bool


class Range(TypedDict):
    variable: str
    column: int
    min: Figure
    max: Figure
    training_min: Figure
    training_max: Figure
    validation_min: Figure
    validation_max: Figure
    training_share: Figure
    validation_share: Figure
    validation_mark: str
    date: bool


class PredictionRange(Range):
    prediction_min: Figure
    prediction_max: Figure
    prediction_share: Figure
    prediction_mark: str
    outside: Figure


class AttributeStatistics(TypedDict):
    """By level from the root: the nodes that split on the variable, and those that tried it."""

    variable: str
    splits_0: int
    splits_1: int
    splits_2: int
    candidates_0: int
    candidates_1: int
    candidates_2: int
