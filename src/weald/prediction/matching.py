"""Fit a raster to the layer that training had: its bands by description, its codes by name."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from weald.data.rasters.band_names import are_files, band_key, band_keys
from weald.errors import WealdError, listed, warn
from weald.variables.layers import Layer

_DATE = re.compile(r"\d{4}-?\d\d")


def with_trained_bands(
    layer: Layer, variables: Sequence[str], described: Mapping[str, str]
) -> Layer:
    """The layer with its bands as `variables`, matched by their descriptions in training."""
    trained = [described.get(name, "") for name in variables]
    own = layer.descriptions
    given = [own.get(name, "") for name in layer.variables]
    spellings = (
        (band_keys(trained), band_keys(given)),
        ([*map(band_key, trained)], [*map(band_key, given)]),
    )
    ours, theirs = max(spellings, key=lambda keys: len({*keys[0]} & {*keys[1]}))
    counts, found = (Counter(ours), Counter(theirs)), {key: at for at, key in enumerate(theirs)}
    shared = {key for key in ours if key and counts[0][key] == counts[1][key] == 1}
    if len(shared) < len(ours):
        # A series that has moved on in time shares some dates, yet each step keeps its place.
        shared = {key for key in shared if not _DATE.search(key)}
        lacking = [name for name, key in zip(trained, ours, strict=True) if key not in found]
        if shared and lacking and are_files(trained) and are_files(given):
            raise WealdError(
                f"{layer.label} has no file for the band that was {listed(lacking, 4)} in "
                f"training. It has {listed(given, 12)}. Add the file, or correct the pattern."
            )
        check_bands(layer, len(variables))
    spare = (place for place, key in enumerate(theirs) if key not in shared)
    places = [found[key] if key in shared else next(spare) for key in ours]
    changes = [
        f"{name} was {old!r} and is {given[place]!r}"
        for name, old, key, place in zip(variables, trained, ours, places, strict=True)
        if key and theirs[place] and key != theirs[place]
    ]
    if changes:
        more = f", and {len(changes) - 4:,} more differ" if len(changes) > 4 else ""
        warn(
            f"Bands of {layer.label} are described otherwise than in training, and were taken in "
            f"their order: {', '.join(changes[:4])}{more}. Check that they hold the same things."
        )
    return layer.selected(places, variables)


def with_trained_codes(layer: Layer, class_names: Mapping[str, Mapping[int, str]]) -> Layer:
    """The layer with each class under its code in training, if both rasters name their classes."""
    recodings, own = {}, layer.class_names
    for name in sorted(layer.categorical.intersection(class_names, own)):
        trained, given = class_names[name], own[name]
        codes = {band_key(label): code for code, label in trained.items()}
        recoding = {
            code: codes[band_key(label)]
            for code, label in given.items()
            if band_key(label) in codes and band_key(label) != band_key(trained.get(code, ""))
        }
        unknown = {
            c: label for c, label in given.items() if c in trained and band_key(label) not in codes
        }
        if recoding:  # The codes have moved, so a new name under an old code is a new class.
            recodings[name] = recoding | {c: max(*trained, *given) + 1 + abs(c) for c in unknown}
        elif unknown:
            warn(
                f"In {layer.label}, codes that training saw have other names "
                f"({listed(unknown.values(), 4)}). They were matched by code; check that they "
                "mean the same."
            )
    return layer.recoded(recodings) if recodings else layer


def check_bands(layer: Layer, expected: int) -> None:
    if len(layer.variables) != expected:
        raise WealdError(
            f"{layer.name!r} had {expected} band{'s' * (expected > 1)} in training, but "
            f"{layer.label} has {len(layer.variables)}. Give a raster with the same bands, or pick "
            "one with PATH::BAND."
        )
