"""The noisy questions that are asked about one column, and the coding that their answers give."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from gatekeeper.core.schema import Domain
from gatekeeper.synthesis.models.private.account import Account, sigma_for

MARGIN = 4.5  # standard deviations by which a noisy count must clear the smallest cell


@dataclass(frozen=True)
class NoisyHistograms:
    """Histograms over one row of each patient, all at the same price."""

    account: Account
    rho: float
    delta: float
    smallest_cell: int
    patients: float  # a noisy count
    patients_sigma: float

    @property
    def sigma(self) -> float:
        return sigma_for(self.rho)

    def common(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count keys that nobody has listed; only the common ones are named."""
        return self.account.common_keys(keys, self.rho, self.delta, self.smallest_cell)

    def histogram(self, codes: np.ndarray, size: int) -> np.ndarray:
        """Count codes from a public list."""
        return self.account.count(np.bincount(codes, minlength=size), self.rho)

    def enough(self, terms: int | np.ndarray = 1) -> float | np.ndarray:
        """What a sum of so many noisy counts must reach to stand for a full cell of patients."""
        return self.smallest_cell + MARGIN * self.sigma * np.sqrt(terms)

    def remainder(self, counts: np.ndarray) -> float:
        """How many patients these noisy counts leave out, or 0 if that could be noise."""
        rest = self.patients - counts.sum()
        sigma = math.hypot(self.patients_sigma, self.sigma * math.sqrt(len(counts)))
        return float(rest) if rest >= self.smallest_cell + MARGIN * sigma else 0.0


class Coding(Protocol):
    """Maps a column to levels 0, 1, 2, … and back. It holds only public or noisy facts."""

    @property
    def domain(self) -> Domain: ...

    @property
    def weights(self) -> np.ndarray:
        """Each level's noisy count, above zero."""

    def groups(self, most: int) -> np.ndarray:
        """Each level's group, when the levels are merged into at most so many."""

    def encode(self, values: pd.Series) -> np.ndarray: ...

    def decode(self, levels: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...
