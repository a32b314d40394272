"""Opens what earlier releases stored. It imports nothing slow, and works on plain data."""
