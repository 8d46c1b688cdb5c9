"""The commands' options, in groups. Each is named as the Python keyword that receives it."""

import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

import typer
from typer.core import TyperCommand

Command = TypeVar("Command", bound=Callable[..., None])
Group = list[inspect.Parameter]
Texts = list[str]

_NUMBER = re.compile(r"[-+.\d][-+.\deE]*")


class GroupedCommand(TyperCommand):
    """Plain help, which never cuts a name short, with a heading for each group of options."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Take `--bounds` also as four words, which is how GDAL's tools take it."""
        if "--bounds" in args:
            start = args.index("--bounds") + 1
            corners = args[start : start + 4]
            if len(corners) == 4 and all(map(_NUMBER.fullmatch, corners)):
                args = [*args[:start], ",".join(corners), *args[start + 4 :]]
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or "Arguments"
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def accepts(*groups: Group) -> Callable[[Command], Command]:
    """Show Typer the options of `groups` in place of a command's `**options`."""

    def extend(command: Command) -> Command:
        own = inspect.signature(command).parameters.values()
        parameters = [each for each in own if each.kind is not each.VAR_KEYWORD]
        parameters += [option for group in groups for option in group]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return extend


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set. The others keep the defaults of the Python interface."""
    return {name: value for name, value in options.items() if value is not None}


def _panel(title: str) -> Callable[..., inspect.Parameter]:
    def option(usage: str, kind: Any, help: str, keyword: str = "") -> inspect.Parameter:
        spellings, _, metavar = usage.partition(" ")
        flag, *aliases = spellings.split("|")
        described = typer.Option(
            flag,
            *aliases,
            metavar=metavar or None,
            help=help,
            rich_help_panel=title,
            show_default=False,
        )
        return inspect.Parameter(
            keyword or flag.removeprefix("--").replace("-", "_"),
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, described],
        )

    return option


_option = _panel("Layers")
LAYERS = [
    _option("--raster [NAME=]PATH", Texts, "A raster; each band is a variable.", "rasters"),
    _option("--distance [NAME=]PATH", Texts, "Metres to a layer's nearest feature.", "distances"),
    _option("--overlay FIELD=PATH", Texts, "A field of the polygon at the location.", "overlays"),
    _option("--crs [NAME=]CRS", Texts, "For inputs that declare none; with NAME, overrules one."),
    _option("--xy X,Y", str, "The coordinate columns of plain tables."),
    _option("--encoding NAME", str, "Of text files that are not UTF-8, UTF-16 or Windows-1252."),
]
CONSTANTS = [_option("--set NAME=VALUE", Texts, "Hold a variable at one value.", "constants")]
MATCHES = [_option("--match TRAINED=NEW", Texts, "Read a trained field from another column.")]

_option = _panel("Variables")
VARIABLES = [
    _option("--field NAME", Texts, "A column to use. Default: all, if no layer is.", "fields"),
    _option("--all-fields", bool, "Use the columns as well as the layers."),
    _option("--exclude NAME", Texts, "A column or band to leave out."),
    _option(
        "--categorical|--categorical-features NAME", Texts, "A variable whose numbers are codes."
    ),
    _option("--weight COLUMN", str, "The weight of each row."),
    _option("--task", Literal["classification", "regression"], "Default: by the target's type."),
    _option("--polygons", Literal["cells", "summary"], "Default: cells for classes with rasters."),
    _option("--cell-size SIZE", float, "Of polygon cells. Default: the coarsest raster's."),
    _option("--nodata", Literal["skip", "learn"], "Skip raster gaps (default), or learn them."),
]

_option = _panel("Forest")
FOREST = [
    _option("--trees N", int, "Default: 100."),
    _option("--leaf-size N", int, "The fewest rows in a leaf. Default: 1 for classes, else 5."),
    _option("--max-depth N", int, "Default: unlimited."),
    _option("--sample-percent P", float, "Rows drawn for each tree. Default: 100."),
    _option(
        "--variables-per-split N",
        str,
        "A count, a fraction, sqrt, log2 or all. Default: sqrt for classes, else a third.",
    ),
    _option("--extra-trees", bool, "Draw thresholds at random."),
    _option("--no-bootstrap", bool, "Draw rows without replacement."),
    _option("--criterion NAME", str, "gini, entropy, gain_ratio; squared_error, poisson, ..."),
    _option("--row-sampling", Literal["random", "stratified", "balanced"], "Default: random."),
    _option("--max-samples N", str, "Rows for each tree as a count or a fraction."),
    _option("--feature-sampling", Literal["node", "tree"], "Default: node."),
    _option("--root-feature NAME", str, "The variable that every root splits on."),
    _option("--voting", Literal["soft", "hard"], "Default: soft."),
    _option("--class-weight", Literal["balanced", "balanced_subsample"], "Default: equal rows."),
    _option("--seed N", int, "Default: 0."),
]

_option = _panel("Validation")
VALIDATION = [
    _option("--holdout P", float, "Percent of rows kept for validation, 0 to 50. Default: 10."),
    _option("--runs N", int, "Repeat with other seeds and keep the median run. Default: 1."),
    _option("--group COLUMN", str, "Rows with one value are held out and drawn together."),
]

_option = _panel("Extras")
EXTRAS = [
    _option("--probabilities", bool, "Each class's probability."),
    _option("--interval", bool, "A 90% interval. Give it to train too: stores the responses."),
    _option(
        "--applicability", bool, "Likeness to training rows. Give it to train too: stores them."
    ),
    _option("--explain", bool, "Each variable's contribution, and the largest."),
    _option("--explain-method", Literal["path", "shap"], "Default: path. shap is exact but slow."),
]
QUANTILES = [_option("--quantiles", bool, "Store the responses, as --interval does.")]

_option = _panel("Grid")
GRID = [
    _option("--like RASTER", str, "Copy this raster's grid. Default: the coarsest raster's."),
    _option("--bounds W,S,E,N", str, "In the grid's CRS. Default: where all rasters overlap."),
    _option("--cell-size SIZE", float, "In the units of the grid's CRS."),
    _option("--mask PATH", str, "Predict only inside these polygons, or this raster's data."),
]

_option = _panel("Running")
RUNNING = [
    _option("--threads N", int, "Default: every available core."),
    _option("--device", Literal["cpu", "cuda"], "Default: cpu."),
    _option("--scheduler ADDRESS", str, "Compute on the Dask cluster at this address.", "client"),
    _option("--overwrite", bool, "Replace existing outputs."),
]
