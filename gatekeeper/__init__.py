"""Decides whether a synthetic version of a patient table may leave the hospital."""

__version__ = "1.0.0"
