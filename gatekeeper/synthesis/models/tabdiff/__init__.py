"""TabDiff (Shi et al. 2025): Gaussian diffusion on numbers and masking on categories, jointly."""
