"""The generative models: rows, count and seed in, rows out. None sees the holdout."""
