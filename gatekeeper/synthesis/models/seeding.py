"""Makes libraries with global random state repeatable, whatever the process ran before."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def seeded_numpy(rng: np.random.Generator) -> Iterator[None]:
    """Also silences warnings, in which a library can quote patient values."""
    before = np.random.get_state()
    np.random.seed(rng.integers(2**32))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        np.random.set_state(before)
