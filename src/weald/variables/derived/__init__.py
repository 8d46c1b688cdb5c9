"""Derived variables: the steps of expressions, fed by layers and fields."""
