"""Choose a model's settings, variables and kind, from the rows that it will be fitted on."""
