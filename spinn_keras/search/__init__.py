"""From a problem to its best network: candidates, folds, the choice and the final fits."""
