"""Show results in a terminal, a page or a notebook."""
