"""Values and decisions. Nothing here does I/O or imports an ML library."""
