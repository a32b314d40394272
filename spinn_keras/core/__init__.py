"""The mathematics, as pure functions: no variables and no I/O."""
