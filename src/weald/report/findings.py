"""The plain sentences that open a report: how accurate, by which test, and what to worry about."""

from collections.abc import Callable, Iterator

from weald.model.diagnostics import Diagnostics
from weald.model.records import Finding
from weald.report import presence_findings, score_findings
from weald.report.kinds_of_test import TESTS
from weald.tasks.scoring.metrics import merit
from weald.wording import listing, percent, quoted

_GIVEAWAY_SKILL = 0.95
_RARE_ROWS = 20
_RARE_SHARE = 0.05
_FEW_ROWS = 300
_FEW_GROUPS = 100
_STILL_FALLING = 0.1


def find(diagnostics: Diagnostics) -> list[Finding]:
    """What each check has to say. A check's name is its topic."""
    return [
        {"topic": check.__name__.lstrip("_"), "level": level, "text": text}
        for level, checks in (_OF_PRESENCES if diagnostics.is_presence else _CHECKS).items()
        for check in checks
        for text in check(diagnostics)
    ]


def _drivers(found: Diagnostics) -> Iterator[str]:
    most = found.importance[0]["permutation"]
    if most is None or len(found.variables) == 1:
        return
    clear = [record for record in found.importance if record.get("clear_of_noise")]
    leaders = [
        quoted(found.title(each["variable"]))
        for each in clear
        if (each["permutation"] or 0) > most / 10
    ]
    if leaders:
        yield f"It relies most on {listing(leaders[:3])}."
    elif not clear:
        yield "No single variable stands clear of noise."


def _chosen(found: Diagnostics) -> Iterator[str]:
    parts = []
    if found.selection:
        kept = next(step["variables"] for step in found.selection if step["chosen"])
        parts.append(f"{kept:,} of {found.selection[0]['variables']:,} variables")
    if found.tuning:
        model, tried = found.model, found.model["variables_per_split"]
        kind = {"Random forest": "a random forest", "Boosted trees": "boosted trees"}
        parts.append(
            f"{kind.get(model['kind'], model['kind'])} with leaves of {model['leaf_size']:g} and "
            f"{tried:,} variable{'s' * (tried > 1)} per split"
        )
    if parts:
        yield f"It chose {', and '.join(parts)}. No tested row had a say in its model's choice."


def _intervals(found: Diagnostics) -> Iterator[str]:
    if found.intervals and found.intervals["coverage"]:
        test, coverage = next(iter(found.intervals["coverage"].items()))
        where = "in validation" if test == "validation" else TESTS[test].opening.lower()
        yield f"Its 90% intervals held {percent(coverage)} of the true values {where}."


def _giveaway(found: Diagnostics) -> Iterator[str]:
    for record in found.importance:
        alone = record["skill_alone"]
        if alone is not None and alone >= _GIVEAWAY_SKILL:
            yield (
                f"{quoted(found.title(record['variable']))} may give the target away: alone, it "
                f"removes {percent(alone, 0)} of the error of a blind guess. If it is derived from "
                f"{quoted(found.target)}, or is not known when predicting, exclude it."
            )


def _untested(found: Diagnostics) -> Iterator[str]:
    if found.headline[0] == "training":
        yield (
            "The model was never tested on unseen data, so its score is no guide to its accuracy. "
            "Hold some data out."
        )


def _not_validated(found: Diagnostics) -> Iterator[str]:
    at_random, in_space = (
        score.get("not_validated", []) if score else []
        for score in (found.validation, found.spatial_validation)
    )
    by_test = {
        "": [name for name in at_random if name in in_space or not found.spatial_validation],
        " in space": [name for name in in_space if name not in at_random],
    }
    if found.headline_test == "time_validation":
        in_time = found.headline[1].get("not_validated", [])
        by_test[" in time"] = [name for name in in_time if name not in at_random]
    for where, missed in by_test.items():
        if missed:
            yield (
                f"{_classes(missed)} not validated{where}: there are too few separate examples "
                "to both train and test on."
            )


def _rare_class(found: Diagnostics) -> Iterator[str]:
    counts = dict(zip(found.classes or (), found.data["class_rows"] or (), strict=True))
    if not counts:
        return
    # With many classes every one has a small share, so a rare one is also far below average.
    least = max(_RARE_ROWS, found.data["rows"] * min(_RARE_SHARE, 0.25 / len(counts)))
    least = min(least, max(counts.values()) / 2)  # In a small table, not all are rare.
    rare = sorted((name for name in counts if counts[name] < least), key=counts.__getitem__)
    if rare:
        sizes = [f" ({counts[name]:,} of {found.data['rows']:,})" for name in rare]
        yield (
            f"{_classes(rare, sizes)} rare. A forest tends to overlook rare classes, and their "
            "scores are uncertain."
        )


def _missed_class(found: Diagnostics) -> Iterator[str]:
    score = found.headline[1]
    missed = sorted(
        (share, record["class"])
        for record in score.get("classes", ())
        if (share := record["sensitivity"]) is not None
        and share < 0.5
        and record["class"] not in score.get("not_validated", ())
    )
    if missed:
        shares = [f" ({percent(share, 0)})" for share, _ in missed]
        may_shift = missed[0][1] == found.positive_class and found.threshold is None
        yield (
            f"{_classes([name for _, name in missed], shares)} found less than half the time."
            + " To find more of it, give --threshold best." * may_shift
        )


def _few_rows(found: Diagnostics) -> Iterator[str]:
    data = found.data
    if data["rows"] < _FEW_ROWS:
        yield (
            f"There are only {data['rows']:,} {data['row_noun']}. That is too few for steady "
            "scores, and a forest does best with several hundred or more."
        )
    elif data["groups"] and data["groups"] < _FEW_GROUPS:
        yield (
            f"The {data['rows']:,} {data['row_noun']} come from only {data['groups']:,} "
            f"{data['group_noun']}, which is too few for steady scores."
        )


def _more_trees(found: Diagnostics) -> Iterator[str]:
    if found.oob is None or len(found.oob_errors) < 2:
        return
    half, whole = found.oob_errors
    if half["error"] is None or not whole["error"]:
        return
    gain = half["error"] - whole["error"]
    # A gain must show in the score, and be more than a few rows' luck.
    in_score = gain * (1 - (merit(found.oob) or 0)) / whole["error"]
    noticeable = in_score > max(0.002, 0 if found.classes is None else 4 / found.oob["rows"])
    if gain > _STILL_FALLING * half["error"] and noticeable:
        yield (
            f"The error was still falling at the last tree: by {percent(gain / half['error'], 0)} "
            f"between {half['trees']:,} and {whole['trees']:,} trees. More trees should help."
        )


def _more_rounds(found: Diagnostics) -> Iterator[str]:
    if (rounds := found.model.get("rounds")) and rounds == found.model["most_rounds"]:
        yield (
            f"Boosting still helped at the last of its {rounds:,} rounds. More trees, or a higher "
            "learning rate, should help."
        )


def _classes(names: list[str], details: list[str] | None = None) -> str:
    """The subject and verb of a sentence about these classes."""
    details = details or [""] * len(names)
    named = listing([quoted(name) + detail for name, detail in zip(names, details, strict=True)])
    return f"The class {named} is" if len(names) == 1 else f"The classes {named} are"


_CHECKS: dict[str, list[Callable[[Diagnostics], Iterator[str]]]] = {
    "summary": [
        score_findings.accuracy,
        score_findings.threshold,
        score_findings.test,
        score_findings.new_region,
        score_findings.later,
        score_findings.autocorrelation,
        _chosen,
        _drivers,
        _intervals,
    ],
    "warning": [
        _giveaway,
        _untested,
        score_findings.weak,
        score_findings.drawn_polygons,
        score_findings.spatial_gap,
        score_findings.time_gap,
        score_findings.distant_area,
        score_findings.no_spatial_test,
        _not_validated,
        _missed_class,
        _rare_class,
        _few_rows,
        _more_trees,
        _more_rounds,
    ],
}
_OF_PRESENCES: dict[str, list[Callable[[Diagnostics], Iterator[str]]]] = {
    "summary": [
        presence_findings.ranking,
        presence_findings.suitability,
        score_findings.test,
        score_findings.new_region,
        _drivers,
    ],
    "warning": [
        _untested,
        presence_findings.weak,
        score_findings.spatial_gap,
        score_findings.distant_area,
        presence_findings.few_presences,
    ],
}
