"""Our own model: each column is drawn in turn, by boosted trees, given those before it."""

from gatekeeper.generators.boosted.sequence import generate

__all__ = ["generate"]
