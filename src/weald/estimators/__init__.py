"""The scikit-learn face of the forest, and its exports."""
