"""Plumbing that knows nothing of networks: argument checks, atomic folders and the executor."""
