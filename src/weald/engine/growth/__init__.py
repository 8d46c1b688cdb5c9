"""Grow one tree: summarise a node, try columns, refine the best cut, partition, pack."""
