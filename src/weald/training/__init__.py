"""Make one data set from features and layers, and fit a model to it."""
