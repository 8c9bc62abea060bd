"""Choosing, from more synthetic rows than are wanted, those that give the real rows' estimates.

A model's caution shrinks modest effects, and chance moves them by a standard error. Here rows are
swapped for spare ones until each declared regression gives the real coefficients. No cell is
edited, so cleaning and clinical rules stay as they are, and a time stays with its event. Of the
real rows, only the coefficients and their standard errors are used.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from gatekeeper.analyses.design import Unfittable
from gatekeeper.analyses.fitting import RealFit, real_fits
from gatekeeper.analyses.scores import scores

if TYPE_CHECKING:
    from gatekeeper.synthesis.synthesise import TrainingSet

_FEWEST_SPARE = 2_000
_ROUNDS = 12
_FINE_SWAPS = 60  # in a round
_FINE_PAIRS = 5_000
# How near is near enough, in standard errors. Where not all can be met, they give way alike.
_EXPOSURE, _OTHER_TERMS, _COLUMN_MEANS = 0.05, 0.25, 0.5


def real_estimates(training: "TrainingSet") -> list[RealFit]:
    """None where an analysis cannot be fitted. The gate then refuses the file, and says why."""
    try:
        return real_fits(training.schema, training.rows, training.patients, training.smallest_cell)
    except Unfittable:
        return []


def rows_to_draw(wanted: int, real: Sequence[RealFit]) -> int:
    return wanted + max(wanted, _FEWEST_SPARE) if real else wanted


def choose_rows(
    drawn: pd.DataFrame, wanted: int, real: Sequence[RealFit], seed: int
) -> pd.DataFrame:
    """The nearest choice that was found. Whether it is near enough is for the gate to say."""
    rng = np.random.default_rng(seed)
    regressions = [_Regression(fit, drawn) for fit in real]
    chosen = rng.permutation(len(drawn)) < wanted
    best, least = chosen, np.inf
    for _ in range(_ROUNDS):
        pulls = np.hstack([regression.pulls(chosen) for regression in regressions])
        miss = pulls[chosen].sum(axis=0)
        if miss @ miss < least:
            best, least = chosen, miss @ miss
        if not np.isfinite(miss).all() or np.abs(miss).max() < 1:
            best = chosen if np.isfinite(miss).all() else best
            break
        chosen = _swap_finely(pulls, _swap_broadly(pulls, chosen, rng), rng)
    return drawn.iloc[rng.permutation(np.flatnonzero(best))].reset_index(drop=True)


class _Regression:
    """One real fit, and the drawn rows in its terms."""

    def __init__(self, real: RealFit, drawn: pd.DataFrame) -> None:
        self.kind, self.cases = real.design.analysis.kind, real.design.cases(drawn)
        told, values, errors = real.told, real.fit.values, real.fit.errors
        # An effect near zero has to keep its sign too.
        near = np.clip(np.abs(values) / 2, errors * _EXPOSURE / 5, errors * _EXPOSURE)
        self.room = np.where(real.answers, near, errors * _OTHER_TERMS)[told]
        # The intercept, and any effect that rests on a few patients, is left to the model.
        self.held = np.append(told, [False] * (self.kind != "cox")).astype(bool)
        self.coefficients = np.zeros(len(self.held))
        self.coefficients[self.held] = values[told]
        self.balance = np.empty((len(self.cases.outcome), 0))
        if real.declared and len(self.balance):
            columns = np.column_stack([self.cases.terms[:, told], self.cases.outcome])
            self.balance = (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-12)

    def pulls(self, chosen: np.ndarray) -> np.ndarray:
        """Row × aim. Summed over the chosen rows, it is how far each aim is missed, in its room.

        The aims are the real coefficients, by one Newton step away from them, and the drawn
        rows' own means, so that swapping leaves the size of each group alone.
        """
        fitted = chosen[self.cases.positions]
        pulls = np.zeros((len(chosen), len(self.room) + self.balance.shape[1]))
        if not fitted.any():
            return pulls
        free = ~self.held
        for _ in range(10):
            score, information = scores(self.kind, self.cases, self.coefficients, fitted)
            information += 1e-6 * np.eye(len(information))
            slope = score[fitted].sum(axis=0)[free]
            step = np.linalg.solve(information[np.ix_(free, free)], slope)
            self.coefficients[free] += step if self.kind == "linear" else np.clip(step, -1, 1)
            if step @ slope < 1e-3:
                break
        moves = score @ np.linalg.inv(information)[:, self.held] / self.room
        means = self.balance / np.sqrt(fitted.sum()) / _COLUMN_MEANS
        pulls[self.cases.positions] = np.hstack([moves, means])
        return pulls


def _swap_broadly(pulls: np.ndarray, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Swap random pairs, each with a chance that grows with how much it helps.

    The chances are the smallest, in their sum of squares, that close the miss: calibration with
    bounded weights (Deville and Särndal 1992), solved in its dual. Taking only the most helpful
    pairs would fill the file with odd rows.
    """
    leaving, joining = _pairs(chosen, len(chosen), rng)
    gains, miss = pulls[joining] - pulls[leaving], pulls[chosen].sum(axis=0)
    slack = 0.05 * np.eye(len(miss))
    whiten = np.linalg.inv(np.linalg.cholesky(gains.T @ gains + slack))
    gains, miss, slack = gains @ whiten.T, whiten @ miss, whiten @ slack @ whiten.T

    def dual(prices: np.ndarray) -> tuple[float, np.ndarray]:
        merit = gains @ prices
        chances = np.clip(merit, 0, 1)
        value = chances @ (merit - chances / 2) + miss @ prices + prices @ slack @ prices / 2
        return value, chances @ gains + miss + slack @ prices

    prices = minimize(dual, -miss, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    swapped = rng.random(len(gains)) < gains @ prices
    chosen = chosen.copy()
    chosen[leaving[swapped]], chosen[joining[swapped]] = False, True
    return chosen


def _swap_finely(pulls: np.ndarray, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Take out the noise that those chances left, one best pair at a time."""
    leaving, joining = _pairs(chosen, _FINE_PAIRS, rng)
    gains, miss = pulls[joining] - pulls[leaving], pulls[chosen].sum(axis=0)
    sizes, chosen = (gains**2).sum(axis=1), chosen.copy()
    for _ in range(_FINE_SWAPS):
        change = sizes + 2 * gains @ miss
        pair = change.argmin()
        if change[pair] >= 0 or np.abs(miss).max() < 0.5:
            break
        miss, sizes[pair] = miss + gains[pair], np.inf
        chosen[leaving[pair]], chosen[joining[pair]] = False, True
    return chosen


def _pairs(
    chosen: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    inside, spare = (rng.permutation(np.flatnonzero(side)) for side in (chosen, ~chosen))
    count = min(len(inside), len(spare), most)
    return inside[:count], spare[:count]
