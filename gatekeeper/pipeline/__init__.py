"""Stages, workers, resumption and publication."""
