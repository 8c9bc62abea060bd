"""A declared analysis on a table: reading it from `init`, and coding its columns as terms."""
