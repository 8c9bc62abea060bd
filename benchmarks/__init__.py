"""Benchmarks. This file keeps a dependency's package of the same name from hiding them."""
