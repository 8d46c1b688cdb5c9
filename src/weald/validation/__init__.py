"""Test a model and choose its settings, by fitting it to parts of its data set."""
