"""From a cohort and a recipe to a synthetic cohort."""
