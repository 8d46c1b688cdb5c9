"""Plots of a fitted estimator. Users reach them as `weald.plots`."""
