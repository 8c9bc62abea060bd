"""The stages of a run. `run.py` is the way in, and `stages.py` reads from top to bottom."""
