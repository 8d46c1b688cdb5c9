"""The kinds of thing that a forest predicts."""
