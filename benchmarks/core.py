"""Fit and predict on the same numeric arrays, beside every peer."""

from argparse import Namespace
from dataclasses import dataclass

from benchmarks.chart import draw
from benchmarks.libraries import make_forest, nodes_per_tree
from benchmarks.tables import Table, load_table
from benchmarks.timing import best_time, geometric_mean, header, row

_SINGLE_ROWS = 20


@dataclass(frozen=True)
class Result:
    fit: float
    predict: float
    probabilities: float
    one_row: float
    score: float
    nodes: int


def run(options: Namespace) -> None:
    header(
        "Table",
        "Library",
        "Fit, s",
        "Predict, ms",
        "Probabilities, ms",
        "One row, µs",
        "Score",
        "Nodes per tree",
    )
    ratios = {}
    for name in options.tables:
        table, results = load_table(name), {}
        for library in ["weald", *options.peers]:
            found = results[library] = _measure(library, table, options.threads)
            times = found.fit, found.predict * 1e3, found.probabilities * 1e3, found.one_row * 1e6
            row(name, library, *times, f"{found.score:.4f}", found.nodes)
        ours = results.pop("weald")
        ratios[name] = [
            min(getattr(peer, step) for peer in results.values()) / getattr(ours, step)
            for step in ("fit", "predict", "probabilities", "one_row")
            if results
        ]
    if options.peers:
        header("Times the fastest peer", "Fit", "Predict", "Probabilities", "One row")
        for name, found in ratios.items():
            row(name, *found)
        row("Geometric mean", *map(geometric_mean, zip(*ratios.values(), strict=True)))
        if options.chart:
            draw(ratios, options.chart)


def _measure(library: str, table: Table, threads: int) -> Result:
    (train, test), (target, _) = table.split(table.numbers()), table.split(table.target)

    def fit(n_rows: int | None = None, **options: int) -> object:
        forest = make_forest(library, table.is_classification, threads, **options)
        return forest.fit(train[:n_rows], target[:n_rows])

    fit(None if library == "weald" else 1000, n_estimators=2).predict(test)  # Compile and import.
    fit_time, model = best_time(fit)
    predict_time, predicted = best_time(lambda: model.predict(test))
    soft_time = (
        best_time(lambda: model.predict_proba(test))[0] if table.is_classification else predict_time
    )
    rows_time, _ = best_time(lambda: [model.predict(test[i : i + 1]) for i in range(_SINGLE_ROWS)])
    return Result(
        fit_time,
        predict_time,
        soft_time,
        rows_time / _SINGLE_ROWS,
        table.score(predicted),
        nodes_per_tree(model),
    )
