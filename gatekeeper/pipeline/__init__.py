"""A run, from a request to a published folder. `run.py` reads from top to bottom."""
