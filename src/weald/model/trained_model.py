"""A forest with all that it takes to feed it again, and how that is kept in a model file."""

import math
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from weald.expressions.formulas import Formulas
from weald.forest.forest import Forest
from weald.json_data import conforms
from weald.mapping.grid_choice import TrainedGrid
from weald.model.applicability import Applicability
from weald.model.diagnostics import Diagnostics
from weald.model.records import Range
from weald.model.storage import StoredModel, save_model
from weald.model.storage.model_file import reporting_damage
from weald.tasks.decision import Decision
from weald.variables.geometry.grids import Grid
from weald.variables.layers import Layer, Recipe

_NODATA = ("skip", "learn", "learn everywhere")
LAYER_DEFAULTS = Recipe("raster", "", zeros_are_fill=True)


@dataclass(frozen=True)
class TrainedLayer:
    recipe: Recipe
    variables: tuple[str, ...]
    """One for each band that it had in training, the excluded ones too."""
    descriptions: Mapping[str, str] = field(default_factory=dict)
    class_names: Mapping[str, Mapping[int, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, layer: Layer) -> "TrainedLayer":
        codes = layer.categorical
        named = {name: each for name, each in layer.class_names.items() if name in codes}
        return cls(layer.recipe, layer.variables, layer.descriptions, named)


@dataclass(frozen=True, eq=False)
class TrainedModel:
    forest: Forest
    target: str = "the target"
    layers: tuple[TrainedLayer, ...] = ()
    nodata: str = "skip"
    """Or "learn"; or "learn everywhere", which predicts even where all variables are missing."""
    xy: tuple[str, str] | None = None
    crs: str | None = None
    wide_target: bool = False
    """Whether float32 is too coarse for a map of the target."""
    diagnostics: Diagnostics | None = None
    applicability: Applicability | None = None
    grid: TrainedGrid | None = None
    layer_defaults: Recipe = LAYER_DEFAULTS
    """How a layer is read that takes the place of fields, and so has no recipe from training."""
    decision: Decision = field(default_factory=Decision)
    is_presence: bool = False
    """Whether it predicts a suitability: the share of the second of its forest's two classes."""
    formulas: Formulas = field(default_factory=Formulas)

    @cached_property
    def names(self) -> Collection[str]:
        """All that a prediction may supply: the forest's columns, and what expressions use."""
        return dict.fromkeys([*self.forest.schema.columns, *self.formulas.schema.columns])

    @property
    def descriptions(self) -> dict[str, str]:
        return {name: text for each in self.layers for name, text in each.descriptions.items()}

    @property
    def class_names(self) -> dict[str, Mapping[int, str]]:
        return {name: names for each in self.layers for name, names in each.class_names.items()}

    @property
    def task(self) -> str:
        return "presence" if self.is_presence else self.forest.settings.task

    @property
    def classes(self) -> Any:
        """The array of those that it predicts, or None."""
        return None if self.is_presence else self.forest.classes

    @property
    def positive(self) -> int | None:
        """Of two classes, the place of the one looked for. Without a choice, it is the later."""
        if self.forest.classes is None or len(self.forest.classes) != 2:
            return None
        return 1 if self.decision.positive is None else self.decision.positive

    @property
    def ranges(self) -> list[Range]:
        return self.diagnostics.ranges if self.diagnostics else []

    def layer_of(self, variable: str) -> TrainedLayer | None:
        """The layer that gave a variable in training; None for a field."""
        return next((layer for layer in self.layers if variable in layer.variables), None)


def save(model: TrainedModel, path: Path, folder: Path) -> None:
    """Write the model to `path`, with its layers' paths relative to `folder`."""
    layers = [
        asdict(replace(layer, recipe=_seen_from(folder, layer.recipe))) for layer in model.layers
    ]
    metadata = {
        "target": model.target,
        "layers": layers,
        "nodata": model.nodata,
        "xy": model.xy and list(model.xy),
        "crs": model.crs,
        "wide_target": model.wide_target,
        "grid": model.grid and asdict(model.grid.grid) | {"is_whole": model.grid.is_whole},
        "layer_defaults": asdict(model.layer_defaults),
        **model.decision._asdict(),
        "formulas": asdict(model.formulas),
        "presence": model.is_presence,
        "diagnostics": model.diagnostics and model.diagnostics.to_dict(),
    }
    arrays = model.applicability.to_arrays() if model.applicability else {}
    save_model(path, model.forest, kind="analysis", metadata=metadata, arrays=arrays)


def restore(stored: StoredModel, path: Path) -> TrainedModel:
    """Check what a model file says of its forest. An estimator's is a model of plain fields."""
    metadata, folder = stored.metadata, path.resolve().parent
    with reporting_damage(path):
        defaults = Recipe.from_json(metadata.get("layer_defaults", asdict(LAYER_DEFAULTS)))
    if stored.kind != "analysis":
        return TrainedModel(stored.forest, layer_defaults=defaults)
    with reporting_damage(path):
        xy = _typed(metadata["xy"], list[str] | None)
        diagnostics = _typed(metadata["diagnostics"], dict | None)
        model = TrainedModel(
            forest=stored.forest,
            target=_typed(metadata["target"], str),
            layers=tuple(_restore_layer(entry, folder) for entry in metadata["layers"]),
            nodata=_NODATA[_NODATA.index(metadata["nodata"])],
            xy=None if xy is None else (xy[0], xy[1]),
            crs=_typed(metadata["crs"], str | None),
            wide_target=_typed(metadata["wide_target"], bool),
            diagnostics=None if diagnostics is None else Diagnostics.from_dict(diagnostics),
            applicability=Applicability.from_arrays(stored.arrays, stored.forest.schema),
            grid=None if metadata["grid"] is None else _restore_grid(metadata["grid"]),
            layer_defaults=defaults,
            formulas=_restore_formulas(metadata.get("formulas")),
            decision=_restore_decision(metadata, stored.forest),
            is_presence=_typed(metadata.get("presence", False), bool),
        )
        if model.is_presence and model.positive is None:
            raise ValueError("its suitability belongs to no class")
        names = model.forest.schema.names
        if any(names[record["column"]] != record["variable"] for record in model.ranges):
            raise ValueError("a range belongs to no variable")
    return model


def _typed(value: Any, kind: Any) -> Any:
    if not conforms(value, kind):
        raise TypeError(f"expected {kind}, found {type(value)}")
    return value


def _restore_decision(metadata: dict[str, Any], forest: Forest) -> Decision:
    positive = _typed(metadata.get("positive"), int | None)
    threshold = _typed(metadata.get("threshold"), float | None)
    if positive is None and threshold is None:
        return Decision()
    has_two = forest.classes is not None and len(forest.classes) == 2
    if not (has_two and positive in (0, 1) and 0 <= (threshold or 0) <= 1):
        raise ValueError("its threshold belongs to no class")
    return Decision(int(positive), threshold)


def _restore_layer(entry: dict[str, Any], folder: Path) -> TrainedLayer:
    recipe = Recipe.from_json(entry["recipe"])
    if recipe.source is not None:
        recipe = replace(recipe, source=os.path.normpath(folder / recipe.source))
    variables = tuple(_typed(entry["variables"], list[str]))
    if variables != recipe.variables(len(variables)):
        raise ValueError("a layer's variables are not named after it")
    class_names = {
        name: {int(code): label for code, label in names.items()}
        for name, names in _typed(entry["class_names"], dict[str, dict[str, str]]).items()
    }
    return TrainedLayer(
        recipe, variables, _typed(entry["descriptions"], dict[str, str]), class_names
    )


def _restore_formulas(entry: dict[str, Any] | None) -> Formulas:
    if entry is None:
        return Formulas()
    names = _typed(entry["names"], dict[str, list[str]])
    formulas = Formulas(
        derive=tuple((name, text) for name, text in _typed(entry["derive"], list[list[str]])),
        valid=tuple(_typed(entry["valid"], list[str])),
        names={word: tuple(inputs) for word, inputs in names.items()},
        dates=tuple(_typed(entry["dates"], list[str])),
        notations=_typed(entry["notations"], dict[str, str]),
        west=_typed(entry["west"], float | None),
    )
    formulas.program  # noqa: B018 - building it checks every expression
    return formulas


def _restore_grid(entry: dict[str, Any]) -> TrainedGrid:
    a, b, _, d, e, _ = transform = tuple(map(float, entry["transform"]))
    size = _typed(entry["width"], int), _typed(entry["height"], int)
    if not (all(map(math.isfinite, transform)) and a * e != b * d and min(size) > 0):
        raise ValueError("its grid has no cells")
    grid = Grid(_typed(entry["crs"], str | None), transform, *size)
    return TrainedGrid(grid, _typed(entry["is_whole"], bool))


def _seen_from(folder: Path, recipe: Recipe) -> Recipe:
    if recipe.source is None:
        return recipe
    source, routes = Path(recipe.source), []
    for each in (source, source.resolve()):  # On Windows, also the share behind a drive letter.
        with suppress(ValueError):  # No route leads to another drive.
            routes.append(os.path.relpath(each, folder.resolve()))
    # Of the path as typed and the one behind its links, the nearer survives more moves.
    nearest = min(routes or [recipe.source], key=lambda route: PurePath(route).parts.count(".."))
    return replace(recipe, source=PurePath(nearest).as_posix())
