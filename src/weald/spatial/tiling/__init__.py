"""A map in tiles: the unit of work, and where finished ones wait."""
