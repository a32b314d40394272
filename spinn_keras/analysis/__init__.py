"""What can be said of a fit: how well it predicts, how sure its list is, and what features do."""
