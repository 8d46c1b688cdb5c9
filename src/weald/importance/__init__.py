"""Measure how much each variable matters, and whether it stands clear of noise."""
