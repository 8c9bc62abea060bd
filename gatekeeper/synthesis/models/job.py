"""What a generator is given and what it returns."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from gatekeeper.core.record import PrivacyBudget
from gatekeeper.core.request import Effort
from gatekeeper.core.schema import Domain, Schema


@dataclass(frozen=True)
class Job:
    schema: Schema
    train: pd.DataFrame  # pooled and top-coded, except for a DP model, which gets it as parsed
    patients: np.ndarray  # one integer a row; equal for the rows of one patient
    rows: int | None  # None asks for the training set's size, which a DP model must estimate
    seed: int
    effort: Effort = "standard"
    smallest_cell: int = 5
    regularisation: int = 0  # the step on the privacy ladder
    budget: PrivacyBudget | None = None  # for the DP models
    device: Literal["cpu", "cuda"] = "cpu"


@dataclass(frozen=True)
class Sample:
    rows: pd.DataFrame
    # A DP model's declared or privately estimated domains: all that its rows may be cleaned with.
    domains: dict[str, Domain] | None = None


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
