"""How good a forest is, why, and where it should not be trusted, as plain data."""
