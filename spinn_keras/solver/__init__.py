"""The solver: one candidate's path of strengths, for a batch of folds or restarts."""
