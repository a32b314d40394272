"""The run folder: a fitted estimator on disk, with no pickle in it."""
