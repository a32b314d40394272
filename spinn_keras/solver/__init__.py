"""The compiled path solver and the cross-validation of one candidate."""
