"""The release of gatekeeper."""

__version__ = "2.0.0"
