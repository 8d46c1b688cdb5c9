"""Run an analysis and write its files."""
