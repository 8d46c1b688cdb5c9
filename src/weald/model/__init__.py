"""All that is saved with a trained model, and the file that holds it."""
