"""How well a fit predicts, beside a linear lasso on the same rows."""
