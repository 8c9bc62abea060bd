"""Which candidate is tested next, and which wins."""
