"""What an estimator is and does, short of saving itself: all that an analysis needs of it."""
