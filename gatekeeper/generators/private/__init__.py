"""The differentially private generators. docs/differential-privacy.md states their promise."""
