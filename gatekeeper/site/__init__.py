"""One hospital's site: its folder and settings, how it is made, and whether it can sign."""
