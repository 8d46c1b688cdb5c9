"""Variables that expressions compute from layers and fields."""
