"""From a record to its PDF."""
