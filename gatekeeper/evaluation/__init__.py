"""Metrics and attacks on a trial. Nothing here knows a limit."""
