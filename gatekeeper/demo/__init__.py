"""Simulated cohorts for the demo and the tests. Nobody in them exists."""
