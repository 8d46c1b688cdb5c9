"""The accuracy and the areas of a map of classes, from its census and its reference points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from weald import limits
from weald.assessment import findings
from weald.assessment.estimators import Estimate, StratifiedSample
from weald.assessment.maps import legend_of, map_doubts
from weald.assessment.reference import Legend, Reference
from weald.assessment.result import ClassAssessment, ClassEstimate
from weald.errors import WealdError, listed
from weald.json_data import plain
from weald.mapping.census import MappedClass
from weald.tasks.columns import MAP_CLASS, STRATUM_HA
from weald.variables.layers.raster import RasterLayer
from weald.wording import listing

_FAR_BETTER = 0.15  # As a share of the points.
_SAME_AREA = 0.99


class Strata(NamedTuple):
    """The reference points' strata: this map's classes, or those that they were drawn in."""

    names: list[str]
    weights: np.ndarray
    """Each stratum's share of the map."""
    is_whole: np.ndarray
    """Whether each stratum is a single cell."""
    of_points: np.ndarray
    """Each used point's stratum, as a place in `names`."""
    are_own: bool = True
    """Whether the strata are this map's classes."""
    misplaced: int = 0
    """The number of points that were drawn in another stratum, whose weight is not known."""


def estimate_classes(
    layer: RasterLayer,
    reference: Reference,
    census: list[MappedClass],
    codes: np.ndarray,
    used: np.ndarray,
    facts: dict[str, Any],
) -> ClassAssessment:
    """Estimate a class map's accuracy and areas. `codes` holds the map's value at each point."""
    legend, labels = Legend(census, legend_of(layer)), reference.labels(reference.target)[used]
    matches = legend.match(labels)
    classes = _all_classes(layer, reference, census, legend, matches)
    names = [each.name for each in classes]
    by_code = {code: place for place, each in enumerate(classes) for code in each.codes}
    by_label = {label: names.index(name) for label, name in matches.items()}
    mapped = np.array([by_code[code] for code in codes[used].tolist()])
    observed = np.array([by_label[label] for label in labels])
    counts = _crossed(mapped, observed, (len(names), len(names)))
    if coded := legend.read_as_codes(matches):
        _refuse_other_numbering(counts, coded, reference, layer)
    strata = _find_strata(reference, legend, classes, mapped, used, ~np.isnan(codes))
    sample = _tabulate(strata, mapped, observed, len(names))
    if not sample.is_usable.any():
        raise WealdError(
            f"No class of {layer.label} holds two of the labelled points, and an estimate needs "
            "that many. Draw more with `weald sample`, or give --task regression for amounts."
        )
    too_few = [strata.names[i] for i in np.flatnonzero(~sample.is_usable & (sample.weights > 0))]
    is_unknown = np.array([name in too_few for name in names])
    shares = _crossed(mapped, observed, counts.shape, sample.point_weights[strata.of_points])
    shares[is_unknown] = np.nan
    own = np.equal.outer(names, strata.names)
    needs = [sample.points_needed(place, own[place]) for place in range(len(names))]
    accuracy, margin = sample.accuracy()
    found = ClassAssessment(
        task="classification",
        **facts,
        sampling=findings.STRATIFIED_SAMPLING if strata.are_own else findings.DRAWN_SAMPLING,
        findings=[],
        accuracy=float(accuracy),
        accuracy_margin=float(margin),
        classes=_records(classes, legend, sample, is_unknown, needs),
        error_matrix=counts.tolist(),
        error_matrix_shares=plain(shares.tolist()),
    )
    warnings = {
        "map": map_doubts(layer, census),
        "too_few": findings.too_few(found, too_few, sample.left_out),
        "labels": findings.labels(found, legend, coded),
        "other_map": findings.other_map(strata.misplaced),
        "rare_class": findings.rare_classes(found, strata.names, needs),
        "one_cell": findings.shared_cells(layer.grid.positions(reference.points), used),
    }
    return replace(found, findings=findings.of_classes(found, reference, warnings))


def _all_classes(
    layer: RasterLayer,
    reference: Reference,
    census: list[MappedClass],
    legend: Legend,
    matches: dict[str, str],
) -> list[MappedClass]:
    """The map's classes and, with no cells, those that only the labels have."""
    remedy = "If the map holds amounts, give --task regression."
    by_name = {each.name: each for each in census}
    if not legend.codes.keys() & matches.values():
        raise WealdError(
            f"No label in {reference.target!r} ({listed(matches, 8)}) is the name or the code of a "
            f"class of {layer.label} ({listed(by_name, 8)}). Choose a column with those. {remedy}"
        )
    names = sorted({*by_name, *matches.values()}, key=legend.order)
    limits.refuse_above(limits.MAX_ASSESSED_CLASSES, len(names), "classes", remedy)
    no_hectares = None if census[0].hectares is None else 0.0
    return [by_name.get(name) or MappedClass(name, (), 0, 0.0, no_hectares) for name in names]


def _refuse_other_numbering(
    counts: np.ndarray, coded: dict[str, str], reference: Reference, layer: RasterLayer
) -> None:
    """Refuse labels that seem numbered otherwise than the map, whose codes weald gives by name."""
    from scipy.optimize import linear_sum_assignment

    right, best = counts.trace(), counts[linear_sum_assignment(counts, maximize=True)].sum()
    if best - right > max(_FAR_BETTER * counts.sum(), 4 * np.sqrt(best + right)):
        pairs = listing([f"{label} is {name!r}" for label, name in coded.items()], 3)
        raise WealdError(
            f"{reference.target!r} seems to number the classes in another way than {layer.label}, "
            f"where {pairs}: {right:,} points agree, and {best:,} would with the codes exchanged. "
            "Give a target with the classes' names."
        )


def _find_strata(
    reference: Reference,
    legend: Legend,
    classes: Sequence[MappedClass],
    mapped: np.ndarray,
    used: np.ndarray,
    on_map: np.ndarray,
) -> Strata:
    """Find the points' strata. `mapped` has each used point's class; the masks cover all points."""
    names = [each.name for each in classes]
    shares, cells = np.array([(each.share, each.cells) for each in classes]).T
    own = Strata(names, shares, cells == 1, mapped)
    if MAP_CLASS not in reference.table:
        return own
    labels = reference.labels(MAP_CLASS)
    matches = legend.match(labels)
    drawn = np.array([matches.get(label, "") for label in labels])
    moved = np.count_nonzero((drawn[used] != np.take(names, mapped)) & (drawn[used] != ""))
    hectares = np.array([each.hectares or 0 for each in classes])
    if STRATUM_HA in reference.table and hectares.any() and "" not in drawn:
        sizes = reference.numbers(STRATUM_HA)
        is_of_a_part = (sizes[used] < _SAME_AREA * hectares[mapped]).any()
        if (moved or is_of_a_part) and (found := _as_drawn(drawn, sizes / hectares.sum(), on_map)):
            return found._replace(of_points=found.of_points[used])
    return own._replace(misplaced=int(moved))


def _as_drawn(drawn: np.ndarray, sizes: np.ndarray, on_map: np.ndarray) -> Strata | None:
    """The sampled map's strata, or None if one's points differ on its size, a share of this map."""
    names, first, strata = np.unique(drawn, return_index=True, return_inverse=True)
    if not ((sizes > 0).all() and np.allclose(sizes, sizes[first][strata], rtol=1e-3, atol=0)):
        return None
    # The points that miss this map tell how much of their stratum does.
    areas = sizes[first] * np.bincount(strata, on_map) / np.bincount(strata)
    covered = 1.0 if sizes[first].sum() > _SAME_AREA else sizes[first].sum()
    weights = np.append(areas / areas.sum() * covered, 1 - covered)
    return Strata(
        [*names.tolist(), findings.UNSAMPLED], weights, np.zeros(len(weights), bool), strata, False
    )


def _crossed(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...], weights: np.ndarray | None = None
) -> np.ndarray:
    return np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1]).reshape(shape)


def _tabulate(
    strata: Strata, mapped: np.ndarray, observed: np.ndarray, count: int
) -> StratifiedSample:
    rows, shape = strata.of_points, (len(strata.names), count)
    called, actual = (_crossed(rows, columns, shape) for columns in (mapped, observed))
    right = _crossed(rows, mapped, shape, mapped == observed)
    return StratifiedSample(strata.weights, strata.is_whole, called, actual, right)


def _records(
    classes: list[MappedClass],
    legend: Legend,
    sample: StratifiedSample,
    is_unknown: np.ndarray,
    needs: list[np.ndarray],
) -> list[ClassEstimate]:
    def known(estimate: Estimate, is_void: np.ndarray) -> np.ndarray:
        return np.where(is_void, np.nan, np.array(estimate)).T

    hectares = sum(each.hectares or 0 for each in classes) or np.nan
    mapped, observed = sample.mapped.sum(axis=0), sample.observed.sum(axis=0)
    is_thin = mapped < np.minimum([each.cells for each in classes], 2)
    shares = known(sample.shares(), is_unknown)
    users = known(sample.users_accuracy(), is_unknown | is_thin)
    producers = known(sample.producers_accuracy(), is_unknown)
    records: list[ClassEstimate] = [
        {
            "class": each.name,
            "code": legend.code_of(each.name),
            "mapped_cells": int(each.cells),
            "mapped_share": each.share,
            "mapped_hectares": each.hectares,
            "share": shares[index, 0],
            "share_margin": shares[index, 1],
            "hectares": shares[index, 0] * hectares,
            "hectares_margin": shares[index, 1] * hectares,
            "users_accuracy": users[index, 0],
            "users_margin": users[index, 1],
            "producers_accuracy": producers[index, 0],
            "producers_margin": producers[index, 1],
            "mapped_points": mapped[index],
            "reference_points": observed[index],
            "more_points": max(2 - mapped[index], 0) if is_unknown[index] else needs[index].sum(),
        }
        for index, each in enumerate(classes)
    ]
    return plain(records)
