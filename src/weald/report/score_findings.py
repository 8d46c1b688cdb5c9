"""The sentences on a model's scores: how accurate it is, how far that reaches, and where not."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from weald.model.diagnostics import Diagnostics
from weald.model.records import Score
from weald.report.kinds_of_test import TESTS
from weald.tasks.scoring.metrics import skill
from weald.wording import distance, duration, fixed, number, percent, quoted

_WIDE_GAP = 0.05
_FAR_BEYOND_FOLDS = 2
_WEAK_SKILL = 0.1
WEAK_AUC = 0.6
_MUCH_MORE_ERROR = 1.5
_ALIKE = 0.1
_SIGNIFICANT = 0.01

SPELLINGS: dict[str, tuple[str, Any]] = {
    "r2": ("R²", partial(fixed, decimals=2)),
    "rmse": ("RMSE", partial(number, digits=3)),
    "accuracy": ("accuracy", percent),
    "balanced_accuracy": ("balanced accuracy", percent),
    "auc": ("AUC", partial(fixed, decimals=2)),
    "tss": ("TSS", partial(fixed, decimals=2)),
    "boyce": ("Boyce index", partial(fixed, decimals=2)),
}


def accuracy(found: Diagnostics) -> Iterator[str]:
    test, score = found.headline
    opening, target = TESTS[test].opening + reach_of(score), quoted(found.target)
    if found.classes is None:
        r2 = score["r2"]
        explained = percent(r2, 0) if r2 is not None and r2 > 0 else "none"
        yield (
            f"{opening}, the model explains {explained} of the variation in {target} "
            f"(R² {fixed(r2, 2)}{range_of(score, 'r2', '; {}')}), and is off by "
            f"{number(score['mae'], 3)} on average."
        )
        return
    auc = f" Its AUC is {fixed(score['auc'], 2)}." if score.get("auc") is not None else ""
    if judged_by(found) == "balanced_accuracy":
        yield (
            f"{opening}, the model finds {percent(score['balanced_accuracy'])} of each class of "
            f"{target} on average{range_of(score, 'balanced_accuracy')}; by this balanced "
            f"accuracy, guessing would get {percent(_by_chance(score))}.{auc}"
        )
        return
    yield (
        f"{opening}, the model gets {target} right for {percent(score['accuracy'])} of "
        f"{found.data['row_noun']}{range_of(score, 'accuracy')}; always guessing the commonest "
        f"class would get {percent(score['baseline_accuracy'])}.{auc}"
    )


def threshold(found: Diagnostics) -> Iterator[str]:
    if found.threshold is None or found.positive_class is None:
        return
    (record,) = (
        each for each in found.headline[1]["classes"] if each["class"] == found.positive_class
    )
    best = ", the best by TSS on unseen rows" * found.threshold_is_best
    right = record["precision"]
    calls = "" if right is None else f", and is right in {percent(right, 0)} of its calls"
    yield (
        f"It predicts {quoted(found.positive_class)} from a probability of "
        f"{number(found.threshold, 3)}{best}. It then finds {percent(record['sensitivity'], 0)} of "
        f"that class{calls}."
    )


def test(found: Diagnostics) -> Iterator[str]:
    name, score = found.headline
    tested = TESTS[name].tested_on(score, found.data)
    if name != "spatial_validation":
        yield f"The test was on {tested}."
    elif score["clusters"] is not None:
        yield (
            f"The test was spatial cross-validation: {tested}, chosen to lie as far from the "
            "training data as the places to be predicted are."
        )
    else:
        same = " The spatial and validation scores are therefore one test." * found.shares_folds
        yield (
            f"The test was spatial cross-validation: {tested}. Here these match the distances to "
            f"the places to be predicted better than folds of whole areas do.{same}"
        )


def new_region(found: Diagnostics) -> Iterator[str]:
    if (score := found.new_region) is None:
        return
    key = judged_by(found)
    figure = _figure(score, key)
    if key == "r2":  # A region's own R² depends on how much the target varies in it.
        key, figure = "rmse", f"{figure} and {_figure(score, 'rmse')}"
    values: list[Any] = [part.get(key) for part in score["by_region"]]
    if not (values := [value for value in values if value is not None]):
        return
    label, spell = SPELLINGS[key]
    yield (
        f"In a new region{reach_of(score)}, expect {figure}; over {len(values)} regions left out "
        f"in turn, the {label} ran from {spell(min(values))} to {spell(max(values))}."
    )


def later(found: Diagnostics) -> Iterator[str]:
    score = found.time_validation
    if score and found.headline[1] is not score and not any(time_gap(found)):
        yield f"On later data{reach_of(score)}, expect {_figure(score, judged_by(found))}."


def autocorrelation(found: Diagnostics) -> Iterator[str]:
    """A cell's neighbours lie in its own polygon, so that they err alike says nothing."""
    if (moran := found.residual_autocorrelation) is None or found.data["row_noun"] == "cells":
        return
    index = fixed(moran["morans_i"], 2)
    if moran["morans_i"] > _ALIKE and (moran["p_value"] or 0) < _SIGNIFICANT:
        yield f"Near places err alike (Moran's I {index}), so a variable may be missing."
    else:
        yield f"Its errors form no clear patches (Moran's I {index})."


def weak(found: Diagnostics) -> Iterator[str]:
    """A rare class can be ranked well and yet never win a vote, so the AUC must be poor too."""
    score = found.headline[1]
    gained = _skill(found, score)
    if gained is not None and gained < _WEAK_SKILL and (score.get("auc") or 0) < WEAK_AUC:
        guess = "the average" if found.classes is None else "the commonest class"
        how = "no" if gained <= 0 else "little"
        yield f"In this test the model is {how} more accurate than always guessing {guess}."


def spatial_gap(found: Diagnostics) -> Iterator[str]:
    spatial, random = found.spatial_validation, found.validation or found.oob
    if spatial is None or random is None:
        return
    if spatial["clusters"] is None and not spatial.get("shared_places"):
        return
    # A small hold-out can be lucky, so the out-of-bag score must show the gap too.
    at_random = min(_skill(found, score) or 0 for score in (random, found.oob or random))
    if at_random - (_skill(found, spatial) or 0) > _WIDE_GAP:
        which = f"The test by {quoted(random['column'])}" if "column" in random else "A random test"
        yield (
            f"{which} flatters this model: {_change(random, spatial, judged_by(found))} when "
            f"whole {'areas' if spatial['clusters'] else 'places'} are left out. Away from the "
            "training data, expect the lower, spatial score."
        )


def time_gap(found: Diagnostics) -> Iterator[str]:
    forward, mixed = found.time_validation, found.validation or found.oob
    if forward is None or mixed is None:
        return
    key = judged_by(found)
    keys = [each for each in (key, "auc") if _is_worse(found, forward, mixed, each)]
    if not keys:
        return
    changes = [_change(mixed, forward, each) for each in keys + ["rmse"] * (key == "r2")]
    remedy = "For the future, expect the forward score."
    if found.headline[1] is not forward:
        remedy = f"For the future, expect that, and give --time {forward['column']!r}."
    worse = f"The model does worse on later data{reach_of(forward)}"
    yield f"{worse}: {' and '.join(changes)}. {remedy}"


def distant_area(found: Diagnostics) -> Iterator[str]:
    if score := found.spatial_validation:
        wanted, got = (score["median_distance"][key] for key in ("prediction", "spatial_folds"))
        if wanted > _FAR_BEYOND_FOLDS * got:
            unit = score["distance_unit"]
            yield (
                f"A typical place to be predicted lies {distance(wanted, unit)} from the data, but "
                f"the folds reach only {distance(got, unit)}. Even the spatial score may flatter."
            )


def no_spatial_test(found: Diagnostics) -> Iterator[str]:
    if reason := found.data.get("no_spatial_folds"):
        by_choice = found.data["groups"] and found.data["group_noun"] == "groups"
        remedy = " Train without --group for one." if by_choice and found.new_region else ""
        yield f"There is no spatial validation: {reason}.{remedy}"


def drawn_polygons(found: Diagnostics) -> Iterator[str]:
    if found.data.get("drawn_polygons"):
        yield (
            "Drawn polygons are no random sample of a map: they tend to hold its clearest cases, "
            "so the map can be far less accurate than these scores. Measure it on random points, "
            "with `weald sample` and `weald assess`."
        )


def judged_by(found: Diagnostics) -> str:
    """A model with equal classes or a threshold gives up plain accuracy on purpose."""
    if found.classes is None:
        return "auc" if found.is_presence else "r2"
    is_shifted = found.model.get("balanced") or found.threshold is not None
    return "balanced_accuracy" if is_shifted else "accuracy"


def _by_chance(score: Score) -> float:
    return 1 / sum(record["rows"] > 0 for record in score["classes"])


def _skill(found: Diagnostics, score: Score) -> float | None:
    if found.is_presence:
        return 2 * (score["auc"] or 0.5) - 1
    if judged_by(found) != "balanced_accuracy":
        return skill(score)
    chance = _by_chance(score)
    return ((score["balanced_accuracy"] or 0) - chance) / (1 - chance) if chance < 1 else None


def _is_worse(found: Diagnostics, score: Score, other: Score, key: str) -> bool:
    """By more than the other's luck, and by enough to matter."""
    value: Any = score.get(key)
    usual: Any = other.get(key)
    if value is None or usual is None or value >= other["bounds"].get(key, [usual])[0]:
        return False
    gap = usual - value
    if key != "auc":
        gap = (_skill(found, other) or 0) - (_skill(found, score) or 0)
    return gap > _WIDE_GAP or 1 - value > _MUCH_MORE_ERROR * (1 - usual)


def reach_of(score: Score) -> str:
    """How far the tested rows lay from the training rows, where the test measures that."""
    if "distance" in score:
        return f" about {distance(score['distance'], score['distance_unit'])} from the data"
    if "horizon" not in score:
        return ""
    unit = "" if score["date"] else f" in {quoted(score['column'])}"
    return f", about {duration(score['horizon'], score['date'])} ahead{unit}"


def _figure(score: Score, key: str) -> str:
    label, spell = SPELLINGS[key]
    return f"{label} {spell(score.get(key))}"


def range_of(score: Score, key: str, form: str = " ({})") -> str:
    ends = score.get("bounds", {}).get(key)
    return form.format("95% range " + " to ".join(map(SPELLINGS[key][1], ends))) if ends else ""


def _change(before: Score, after: Score, key: str) -> str:
    label, spell = SPELLINGS[key]
    values: list[Any] = [before.get(key), after.get(key)]
    verb = "rises" if (values[1] or 0) > (values[0] or 0) else "falls"
    return f"{label} {verb} from {spell(values[0])} to {spell(values[1])}"
