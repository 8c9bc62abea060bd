"""The analyses of the study behind the PC1 shortcut, on a hospital's own runs."""
