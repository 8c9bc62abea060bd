"""Our own model: each column is drawn in turn, by boosted trees, given those before it."""
