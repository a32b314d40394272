"""The compiled solver: one path of strengths on one sample of the rows."""
