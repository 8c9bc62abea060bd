"""Measurements of a candidate. Nothing here knows a limit."""
