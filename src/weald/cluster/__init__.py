"""Dask as another executor for the same units of work. It is imported only when it is used."""
