"""The effects of the listed features in the population, with confidence intervals."""
