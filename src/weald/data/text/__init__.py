"""From cells of text, as people type them, to typed columns."""
