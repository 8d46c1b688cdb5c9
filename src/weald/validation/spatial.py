"""The tests in space: folds that match the area to be predicted, and whole regions left out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from weald import progress
from weald.model.records import Autocorrelation
from weald.model.squares import Squares, by_square
from weald.tasks.scoring.records import Design
from weald.training.dealing import deal_folds, sparing_lone_units
from weald.training.study import Study
from weald.validation.cross_validation import OutOfFold
from weald.validation.splits import Splits

if TYPE_CHECKING:
    from weald.training.space.ground import Ground

REGIONS = 5
# Clustered rows err together over more than a cluster, so ranges rest on this many districts.
_DISTRICTS = 20
_MOST_MEASURED_ROWS = 1_000


def why_no_folds(data: Study) -> str | None:
    """Why located data can have no spatial folds, or None if it can or is not located."""
    return _obstacle(data.ground, data.group_noun) if data.ground else None


def spatial_splits(data: Study, seed: int, count: int) -> Splits | None:
    """Folds as far apart as the prediction area is from the data."""
    splits = _of_observed_rows(data, partial(_matching_folds, count), seed)
    if splits and data.ground:
        sampled = "background" if data.drawn.any() else "hull"
        found = sampled if data.ground.area is None else "rasters"
        splits.evidence["area"] = found if data.design.area is None else "given"
    return splits


def region_splits(data: Study, seed: int) -> Splits | None:
    """Compact regions. Groups stay whole, unless they are spread over all of them."""
    return _of_observed_rows(data, _regions, seed)


def _of_observed_rows(data: Study, split: Callable[..., Splits | None], seed: int) -> Splits | None:
    """Split the rows that were observed. Those that were drawn join the nearest, or else any.

    Drawn rows lie everywhere, so with them any folds would seem to match the area. The rows of a
    site follow its first, which is an observed one if it has any.
    """
    if (ground := data.ground) is None or not (drawn := data.drawn).any():
        return split(ground, data.target.strata, seed) if ground else None
    from weald.training.space.places import search_tree

    area = ground.locations[drawn] if ground.area is None else ground.area
    observed = replace(ground, locations=ground.locations[~drawn], area=area)
    if (splits := split(observed, None, seed)) is None:
        return None
    positions = np.nan_to_num(ground.places.positions)
    nearest = search_tree(positions[~drawn]).query(positions)[1]
    folds, blocks = splits.folds[nearest], tuple(each[nearest] for each in splits.blocks)
    if splits.is_thinner:
        dealt = np.random.default_rng(seed).permutation(len(folds)) % (folds.max() + 1)
        folds, blocks = np.where(drawn, dealt, folds), ()
    first = np.unique(data.units, return_index=True)[1][data.units]
    return replace(splits, folds=folds[first], blocks=tuple(each[first] for each in blocks))


def _obstacle(ground: "Ground", group_noun: str = "groups") -> str | None:
    places = ground.places
    if places.count < 2:
        return "the data has fewer than two places"
    if places.are_scattered:
        return (
            f"the {group_noun} are spread over the whole area or share their places, so "
            f"folds of whole {group_noun} would not be spatial"
        )
    return None


def _matching_folds(
    count: int, ground: "Ground", strata: np.ndarray | None, seed: int
) -> Splits | None:
    if _obstacle(ground):
        return None
    places = ground.places
    with progress.step("Choosing spatial folds"):
        chosen = ground.folds(min(count, places.unit_count), seed)
    rng, at_random = np.random.default_rng(seed), chosen.clusters is None
    if at_random:  # Any random folds will do, so take stratified ones, which may be already tested.
        folds, blocks = deal_folds(places.units, strata, count, rng), places.units
    else:
        folds = sparing_lone_units(chosen.folds, places.units, strata)
        blocks = places.regions(_DISTRICTS, rng)
    n_units = len(places.units) if ground.groups is None else ground.groups.max() + 1
    evidence = Design(
        distance=np.median(chosen.test_distances),
        distance_unit=_unit(ground),
        clusters=chosen.clusters,
        is_validation=False,
        shared_places=bool(places.units.max() + 1 < n_units),
        area="hull",
        median_distance={
            "prediction": np.median(chosen.prediction_distances),
            "spatial_folds": np.median(chosen.test_distances),
            "random_folds": np.median(chosen.random_distances),
        },
    )
    return Splits("spatial folds", "kNNDM", folds, evidence, blocks=(blocks,), is_thinner=at_random)


def _regions(ground: "Ground", strata: np.ndarray | None, seed: int) -> Splits | None:
    places, rng = ground.places, np.random.default_rng(seed)
    if places.count < 2:
        return None
    if places.are_scattered:
        places = replace(places, units=places.numbers)
    regions = places.regions(REGIONS, rng)
    if regions.max() < 1:
        return None
    probes = rng.permutation(np.flatnonzero(places.placed))[:_MOST_MEASURED_ROWS]
    evidence = Design(distance=places.reach(regions, probes), distance_unit=_unit(ground))
    folds = sparing_lone_units(regions, places.units, strata)
    return Splits("regions", "k-means regions", folds, evidence, blocks=(folds,))


def residual_autocorrelation(data: Study, tested: OutOfFold | None) -> Autocorrelation | None:
    """Moran's I of a test's residuals, where the task has any."""
    if data.ground is None or tested is None:
        return None
    from weald.validation.autocorrelation import morans_i

    places = data.ground.places
    tested = tested.part(places.placed[tested.rows])
    rows, threads = tested.rows, data.ground.threads
    if (errors := data.task.residuals(data.target.observed[rows], tested.predicted)) is None:
        return None
    return morans_i(places.positions[rows], places.numbers[rows], errors, threads)


def errors_by_square(data: Study, tests: dict[str, OutOfFold]) -> Squares | None:
    """The first test's errors in squares, beside the folds and the regions that are whole areas."""
    ground, tested = data.ground, next(iter(tests.values()), None)
    if ground is None or tested is None or np.isnan(ground.locations[tested.rows]).all():
        return None
    from weald.training.space.hull import is_geographic, unwrapped

    locations = unwrapped(ground.locations[tested.rows], ground.crs)
    errors = data.task.residuals(data.target.observed[tested.rows], tested.predicted)
    parts = {
        test: each.splits.folds[tested.rows]
        for test, each in tests.items()
        if test == "new_region" or each.splits.evidence.get("clusters")
    }
    return by_square(locations, errors, parts, is_geographic(ground.crs))


def _unit(ground: "Ground") -> str | None:
    return None if ground.crs is None else "m"
