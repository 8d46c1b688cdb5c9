"""Send rows down fitted trees, and add up what they find."""
