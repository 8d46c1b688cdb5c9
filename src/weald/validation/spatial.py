"""The tests in space: folds that match the area to be predicted, and whole regions left out."""

from dataclasses import replace

import numpy as np

from weald import progress
from weald.model.records import Autocorrelation, Design
from weald.model.squares import Squares, by_square
from weald.training.training_set import TrainingSet
from weald.validation.cross_validation import CrossValidator, OutOfFold
from weald.validation.splits import Splits, deal_folds, sparing_lone_units

REGIONS = 5
# Clustered rows err together over more than a cluster, so ranges rest on this many districts.
_DISTRICTS = 20
_MOST_MEASURED_ROWS = 1_000


def why_no_spatial_folds(data: TrainingSet) -> str | None:
    """None where there can be some, and for data without locations."""
    if (places := data.places) is None:
        return None
    if places.count < 2:
        return "the data has fewer than two places"
    if places.are_scattered:
        return (
            f"the {data.group_noun} are spread over the whole area or share their places, so "
            f"folds of whole {data.group_noun} would not be spatial"
        )
    return None


def spatial_splits(validator: CrossValidator, seed: int, count: int) -> Splits | None:
    """Folds as far apart as the prediction area is from the data."""
    data = validator.data
    if data.locations is None or (places := data.places) is None or why_no_spatial_folds(data):
        return None
    from weald.training.space.folds import spatial_folds

    with progress.step("Choosing spatial folds"):
        chosen = spatial_folds(
            data.locations,
            crs=data.crs,
            area=data.area,
            groups=data.groups,
            count=min(count, places.unit_count),
            seed=seed,
            threads=validator.threads,
        )
    rng, at_random = np.random.default_rng(seed), chosen.clusters is None
    if at_random:  # Any random folds will do, so take stratified ones, which may be already tested.
        folds, blocks = deal_folds(places.units, validator.strata, count, rng), places.units
    else:
        folds = sparing_lone_units(chosen.folds, places.units, validator.strata)
        blocks = places.regions(_DISTRICTS, rng)
    area = "hull" if data.area is None else "rasters" if data.design.area is None else "given"
    evidence = Design(
        distance=np.median(chosen.test_distances),
        distance_unit=_unit(data),
        clusters=chosen.clusters,
        is_validation=False,
        shared_places=bool(places.units.max() < data.units.max()),
        area=area,
        median_distance={
            "prediction": np.median(chosen.prediction_distances),
            "spatial_folds": np.median(chosen.test_distances),
            "random_folds": np.median(chosen.random_distances),
        },
    )
    return Splits("spatial folds", "kNNDM", folds, evidence, blocks=(blocks,), is_thinner=at_random)


def region_splits(validator: CrossValidator, seed: int) -> Splits | None:
    """Compact regions. Groups stay whole, unless they are spread over all of them."""
    data, rng = validator.data, np.random.default_rng(seed)
    if (places := data.places) is None or places.count < 2:
        return None
    if places.are_scattered:
        places = replace(places, units=places.numbers)
    regions = places.regions(REGIONS, rng)
    if regions.max() < 1:
        return None
    probes = rng.permutation(np.flatnonzero(places.placed))[:_MOST_MEASURED_ROWS]
    evidence = Design(distance=places.reach(regions, probes), distance_unit=_unit(data))
    folds = sparing_lone_units(regions, places.units, validator.strata)
    return Splits("regions", "k-means regions", folds, evidence, blocks=(folds,))


def residual_autocorrelation(
    validator: CrossValidator, tested: OutOfFold | None
) -> Autocorrelation | None:
    """Of the residuals, or for classes of whether each row is wrong."""
    if (places := validator.data.places) is None or tested is None or validator.data.is_presence:
        return None
    from weald.validation.autocorrelation import morans_i

    tested = tested.part(places.placed[tested.rows])
    rows, observed = tested.rows, validator.observed[tested.rows]
    errors = observed != tested.predicted if validator.classes else observed - tested.predicted
    return morans_i(places.positions[rows], places.numbers[rows], errors, validator.threads)


def errors_by_square(validator: CrossValidator, tests: dict[str, OutOfFold]) -> Squares | None:
    """Those of the first test, beside the folds and the regions that are whole areas."""
    data, tested = validator.data, next(iter(tests.values()), None)
    if data.locations is None or tested is None:
        return None
    from weald.training.space.hull import is_geographic, unwrapped

    observed, locations = validator.observed[tested.rows], data.locations[tested.rows]
    if np.isnan(locations).all():
        return None
    errors = observed != tested.predicted if validator.classes else tested.predicted - observed
    parts = {
        test: each.splits.folds[tested.rows]
        for test, each in tests.items()
        if test == "new_region" or each.splits.evidence.get("clusters")
    }
    return by_square(unwrapped(locations, data.crs), errors, parts, is_geographic(data.crs))


def _unit(data: TrainingSet) -> str | None:
    return None if data.crs is None else "m"
