"""The differentially private generators. docs/reference has their promise."""
