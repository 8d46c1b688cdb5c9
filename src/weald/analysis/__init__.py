"""Train, validate and predict, with results as plain data."""
