"""Fit on a Dask table that no worker can hold: survey it, shuffle it, grow trees on the parts."""
