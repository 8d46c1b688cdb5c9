"""The fitted forest: its columns, its analyses and its file."""
