"""The folder that a training run writes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from weald import progress
from weald.api.outputs import writing_to
from weald.api.pipeline import Training
from weald.data.formats.field_names import MAX_GEOPACKAGE_FIELDS
from weald.data.frames import is_located
from weald.data.writing import write_features
from weald.errors import WealdError
from weald.files import check_outputs, check_replaceable, claiming, replacing
from weald.model import saving
from weald.model.diagnostics import TABLES


class ResultsFolder:
    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self._overwrite = path, overwrite
        self.model = path / "model.weald"
        self.report = path / "report.html"
        self.diagnostics = path / "diagnostics.json"
        self._tables = {name: path / "tables" / f"{name}.csv" for name in TABLES}
        self._files = [self.model, self.report, self.diagnostics, *self._tables.values()]

    def features(self, located: bool) -> Path:
        return self.path / ("trained.gpkg" if located else "trained.parquet")

    @contextmanager
    def held(self, data: Any) -> Iterator[None]:
        """Keep other runs out, also one that would add a layer to the trained features."""
        with writing_to(self._files, [data], self._overwrite), claiming(self.features(True)):
            yield

    def check(self, inputs: list[Any], located: bool) -> None:
        """Refuse to replace results unasked, or inputs at all."""
        outputs = [*self._files, self.features(located)]
        check_outputs(outputs, inputs, self._overwrite)
        check_replaceable(outputs)

    def write(self, training: Training, inputs: list[Any]) -> list[str]:
        """Write every file under a temporary name before any is replaced; return notes."""
        from weald.report.page import report_html

        found, located = training.model.diagnostics, is_located(training.features)
        assert found is not None
        if located and training.features.shape[1] > MAX_GEOPACKAGE_FIELDS:
            located = False  # GeoParquet keeps the geometries all the same.
            self.check(inputs, located)
        tables = {self._tables[name]: table for name, table in found.tables().items()}
        leftovers = [path for path in self._tables.values() if path not in tables]
        if self.model.exists():
            leftovers.append(self.features(not located))
        with progress.step("Writing"), ExitStack() as drafts:

            def draft(path: Path) -> Path:
                return drafts.enter_context(replacing(path))

            saving.save(training.model, draft(self.model), self.model.resolve().parent)
            draft(self.diagnostics).write_text(found.to_json(), encoding="utf-8")
            draft(self.report).write_text(report_html(found), encoding="utf-8")
            for path, table in tables.items():
                write_features(table, draft(path))
            check_replaceable(self._files)
            # Last, and in place, so that a GeoPackage keeps the layers that its user added.
            notes = write_features(training.features, self.features(located))
        return notes + _remove_leftovers(leftovers, inputs)


def _remove_leftovers(paths: list[Path], inputs: list[Any]) -> list[str]:
    """Remove an earlier run's files that this run has no use for, lest they pass for its own."""
    notes = []
    for path in filter(Path.exists, paths):
        if _is_needed(path, inputs):
            notes.append(f"{path} is from an earlier run, and was left as it is.")
        else:
            path.unlink()
    return notes


def _is_needed(path: Path, inputs: list[Any]) -> bool:
    try:
        check_outputs([path], inputs, overwrite=True)
        check_replaceable([path])
    except WealdError:
        return True
    if path.suffix != ".gpkg":
        return False
    import pyogrio

    try:
        return len(pyogrio.list_layers(path)) > 1
    except pyogrio.errors.DataSourceError:
        return True
