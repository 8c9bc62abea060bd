"""The privacy budget of one fit. Noise is obtained here, and paid for before it is drawn.

The currency is ρ: the Rényi divergence at one order α, divided by α. For a ρ-zCDP mechanism that is
its ρ, whatever α. The order is fixed from (ε, δ) before any row is read, so a step may size itself
from earlier noisy results: Rényi costs at one order add up under a fixed cap even when they are
chosen adaptively (Feldman and Zrnic 2021). Half of δ converts the total to ε. The other half covers
the chance that a histogram with unlisted keys shows a key that one patient brought in.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from gatekeeper.core.errors import GatekeeperError, InputError
from gatekeeper.core.record import PrivacyBudget
from gatekeeper.synthesis.models.private import noise

LARGEST_ORDER = 1000  # Opacus's binomial coefficients overflow a little above this
ROUNDING = 1e-9  # held back, so that shares which add up to 1 never overdraw


class Account:
    def __init__(self, budget: PrivacyBudget) -> None:
        self.order, self.total = _largest_rho(budget.epsilon, budget.delta / 2)
        self.spent = 0.0
        self.total_delta = budget.delta / 2
        self.spent_delta = 0.0

    @property
    def left(self) -> float:
        return self.total * (1 - ROUNDING) - self.spent

    def pay(self, rho: float, delta: float = 0.0) -> None:
        if not (
            rho > 0
            and self.spent + rho <= self.total
            and self.spent_delta + delta <= self.total_delta
        ):
            raise GatekeeperError(
                "A private model asked for more than its privacy budget and was stopped.",
                "This is a fault in gatekeeper; please report it.",
            )
        self.spent += rho
        self.spent_delta += delta

    def count(self, counts: np.ndarray, rho: float, sensitivity: float = 1) -> np.ndarray:
        """Release counts that one patient moves by at most `sensitivity`, in Euclidean norm."""
        self.pay(rho)
        return noise.add_to_counts(counts, sigma_for(rho, sensitivity))

    def common_keys(
        self, keys: np.ndarray, rho: float, delta: float, smallest_cell: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Release the keys that many patients hold, with noisy counts, the most common first.

        Each patient has one key at most. A key under the smallest cell is never considered, and one
        that just reaches it passes with probability under δ: the Gaussian sparse histogram (Wilkins
        et al. 2024). The added 1 covers the discrete Gaussian's tail, P[X ≥ m] ≤ P[N ≥ m − 1].
        """
        self.pay(rho, delta)
        distinct, counts = np.unique(keys, return_counts=True)
        considered = counts >= smallest_cell
        sigma = sigma_for(rho)
        noisy = noise.add_to_counts(counts[considered], sigma)
        passed = noisy >= smallest_cell + 1 - sigma * ndtri(delta)
        order = np.argsort(-noisy[passed], kind="stable")
        return distinct[considered][passed][order], noisy[passed][order]

    def choose(
        self,
        scores: np.ndarray,
        rho: float,
        sensitivity: float,
        allowed: Callable[[int], bool] = lambda place: True,
    ) -> int:
        """The exponential mechanism, whose bounded range costs ρ = ε²/8 (Cesar and Rogers 2021).

        `allowed` must depend on no row. Drawing again until a pick is allowed gives exactly the
        mechanism over the allowed options, without a costly test of each.
        """
        self.pay(rho)
        places = list(range(len(scores)))
        while True:
            pick = places.pop(noise.choose(scores[places], 2 * sensitivity / math.sqrt(8 * rho)))
            if allowed(pick):
                return pick


def sigma_for(rho: float, sensitivity: float = 1) -> float:
    """The Gaussian mechanism costs ρ = Δ² / 2σ² (Bun and Steinke 2016)."""
    return sensitivity / math.sqrt(2 * rho)


def _largest_rho(epsilon: float, delta: float) -> tuple[int, float]:
    """Invert ε = αρ + ln(1 − 1/α) − ln(αδ)/(α − 1) (Balle et al. 2020) at the best whole order."""
    orders = np.arange(2, LARGEST_ORDER + 1)
    rhos = (epsilon - np.log1p(-1 / orders) + np.log(orders * delta) / (orders - 1)) / orders
    best = int(np.argmax(rhos))
    if rhos[best] <= 0:
        raise InputError(
            f"ε = {epsilon:g} is too small to learn anything with.",
            "List a larger ε under differential_privacy in the policy.",
        )
    return int(orders[best]), float(rhos[best])
