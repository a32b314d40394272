"""From a problem to its model: candidates, folds, the choice and the final fit."""
