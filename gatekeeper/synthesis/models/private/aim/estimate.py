"""The graphical model that best explains the noisy marginals (Private-PGM, McKenna et al. 2019).

Nothing here sees a real row, so no fault here can weaken the guarantee.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gatekeeper.synthesis.models.private.aim.clique_tree import CliqueTree, Marginal, cells_in


@dataclass(frozen=True)
class NoisyMarginal:
    counts: np.ndarray
    precision: float  # 1 / σ²


class Estimate:
    def __init__(self, widths: Sequence[int]) -> None:
        self._widths = widths
        self.measured: dict[Marginal, NoisyMarginal] = {}
        self._potentials: dict[Marginal, np.ndarray] = {}

    def add(
        self, marginal: Marginal, counts: np.ndarray, sigma: float, before: np.ndarray | None
    ) -> None:
        """Take in a measurement. `before` is what the model expected of it, if there was one."""
        precision = sigma**-2
        if before is None:
            before = np.zeros_like(counts)
        elif marginal not in self.measured:
            counts = _denoised(counts, before, sigma)
        if known := self.measured.get(marginal):
            counts = np.average([counts, known.counts], 0, [precision, known.precision])
            precision += known.precision
        self.measured[marginal] = NoisyMarginal(counts, precision)
        # The search starts from one step of proportional fitting, damped where cells are noise.
        step = np.log((np.maximum(counts, 0) + sigma) / (before + sigma))
        self._potentials[marginal] = self._potentials.get(marginal, 0) + step

    @property
    def total(self) -> float:
        """The number of rows: the measurements' sums, each weighted by its precision."""
        sums = [noisy.counts.sum() for noisy in self.measured.values()]
        weights = [noisy.precision / noisy.counts.size for noisy in self.measured.values()]
        return max(float(np.average(sums, weights=weights)), 1.0)

    def refit(self, steps: int) -> None:
        """Mirror descent with momentum on Σ ‖model's marginal − measurement‖² / 2σ²."""
        self.tree = tree = CliqueTree(self._widths, self.measured)
        summing = sparse.vstack([self._summing(marginal) for marginal in self.measured], "csr")
        spreading, total = summing.T, self.total
        sizes = [noisy.counts.size for noisy in self.measured.values()]
        counts = np.concatenate([noisy.counts for noisy in self.measured.values()])
        precisions = np.repeat([noisy.precision for noisy in self.measured.values()], sizes)

        def loss_at(potentials: np.ndarray) -> tuple[float, np.ndarray]:
            errors = total * (summing @ tree.chances(spreading @ potentials)) - counts
            return errors @ (precisions * errors) / 2, precisions * errors

        best = previous = np.concatenate(list(self._potentials.values()))
        least, gradient = loss_at(best)
        rate, streak = 1 / (total * precisions.max()), 0
        for _ in range(steps):
            tried = best - rate * gradient + streak / (streak + 3) * (best - previous)
            loss, slope = loss_at(tried)
            if loss < least:
                previous, best, least, gradient, streak = best, tried, loss, slope, streak + 1
            else:
                rate, streak = rate * (0.8 if streak else 0.5), 0
        self._potentials = dict(zip(self.measured, np.split(best, np.cumsum(sizes)), strict=False))
        self.chances = tree.chances(spreading @ best)

    def expected(self, marginal: Marginal) -> np.ndarray:
        """The model's counts over columns that have been measured together."""
        return self.total * (self._summing(marginal) @ self.chances)

    def _summing(self, marginal: Marginal) -> sparse.csr_array:
        """The matrix that adds the tree's cells up to this marginal's."""
        node = self.tree.holder(marginal)
        rows = self.tree.states(node.columns, marginal)
        columns = np.arange(node.cells.start, node.cells.stop)
        shape = cells_in(self._widths, marginal), self.tree.size
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)


def _denoised(counts: np.ndarray, expected: np.ndarray, sigma: float) -> np.ndarray:
    """Shrink a cell towards what was expected, where it is small and differs by mere noise.

    Fitted as they stand, such cells become strong relations that the real rows do not have.
    """
    surprise = counts - expected
    signal = (expected / 2) ** 2 + np.maximum(surprise**2 - 3 * sigma**2, 0)
    return expected + surprise * signal / (signal + sigma**2)
