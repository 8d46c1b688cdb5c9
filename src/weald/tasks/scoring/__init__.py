"""The formulas that the tasks score predictions with."""
