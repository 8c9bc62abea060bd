"""The declared analyses: fitting them, and comparing the real answer with a file's."""
