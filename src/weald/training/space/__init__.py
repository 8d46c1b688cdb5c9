"""Where the training rows lie: their places, their area, and folds that respect both."""
