"""Our own model: each column is drawn in turn, by boosted trees, given those before it."""

from gatekeeper.synthesis.models.boosted.sequence import generate

__all__ = ["generate"]
