"""Serving a request from a file that is already approved, so that no record is read again."""
