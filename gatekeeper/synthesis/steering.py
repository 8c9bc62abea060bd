"""Choosing, from more synthetic patients than are wanted, those that give the real answers.

A model's caution shrinks modest effects, and chance moves each by a standard error. Here patients
are swapped for spare ones until the file meets its aims. No cell is edited, so cleaning and
clinical rules stay as they are, and a history stays whole. Only the aims are real.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import strmm

from gatekeeper.analyses.figures import Aims, Figures
from gatekeeper.analyses.fitting import RealFit, by_patient, cases_of
from gatekeeper.cohort.cohort import Cohort

_TIMES_SPARE, _FEWEST_SPARE, _MOST_SPARE = 2, 2_000, 30_000
_CHEAP_ROWS = 12_000  # spare ones, which a small cohort gets so that the draw's own luck is small
_MOST_CELLS = 120_000_000  # of the matrix of patients by figures
_MOST_CORRELATED = 30_000  # patients from whom the figures' correlations are taken
_ROWS_A_FIGURE = 4  # a file cannot meet more
_FURTHEST = 0.5  # standard deviations of the drawn patients, by which a figure is moved
_FIRST_FIGURES = 20  # weigh about alike. Where not all can be met, the later ones give way.
_ROUNDS = 12
_BROAD_STEPS = 30
_FINE_SWAPS, _FINE_PATIENTS = 150, 3_000  # in a round
# How near is near enough, in standard errors.
_ANSWERS, _OTHER_TERMS, _FIGURES = 0.05, 0.2, 0.15


def patients_to_draw(wanted: int, aims: Aims) -> int:
    if not aims.declared and not aims.count:
        return wanted
    rows_each = sum(map(len, aims.real.rows.values())) / len(aims.real.record_patients)
    spare = _spare(wanted, max(round(_TIMES_SPARE / rows_each), 1))  # each row takes time to draw
    spare = max(spare, min(6 * wanted, int(_CHEAP_ROWS / rows_each)) if aims.count else 0)
    return wanted + max(spare, wanted if aims.declared else 0)


def most_figures(wanted: int) -> int:
    """Return how many figures a file of so many patients can be steered to, in bounded memory."""
    return min(_MOST_CELLS // (wanted + _spare(wanted, _TIMES_SPARE)), wanted // _ROWS_A_FIGURE)


def _spare(wanted: int, times: int) -> int:
    return max(min(max(times * wanted, _FEWEST_SPARE), _MOST_SPARE), wanted // 4)


def choose(drawn: Cohort, wanted: int, aims: Aims, seed: int) -> np.ndarray:
    """Return the patients of the nearest choice that was found, starting from the first ones.

    Whether it is near enough is for the gate to say.
    """
    rng = np.random.default_rng(seed)
    estimates = [_Estimates(real.coded_on(drawn), drawn) for real in aims.declared]
    tolerance = np.concatenate([np.empty(0), *(each.tolerance for each in estimates)])
    # Patient × aim, in standard errors. The last columns are the declared estimates'.
    moves = _figure_moves(drawn, wanted, aims, len(tolerance))
    figures = moves.shape[1] - len(tolerance)
    chosen = np.arange(drawn.patient_count) < wanted
    best, least = chosen, np.inf
    for round_ in range(_ROUNDS + 1):
        fits = [each.linearised(chosen) for each in estimates]
        influence = np.hstack([np.empty((len(chosen), 0)), *(found for found, _ in fits)])
        off = np.concatenate([np.empty(0), *(miss for _, miss in fits)])
        worst = np.nan_to_num(np.abs(off) / tolerance, nan=1e6)
        if round_ and worst @ worst < least:
            best, least = chosen, worst @ worst
        if round_ == _ROUNDS or (round_ and worst.max(initial=0) < 1):
            break
        off = np.nan_to_num(off)
        if not round_ or np.abs(off).max() > 0.5:
            weights = _whitening(influence.T @ influence * wanted / len(chosen), 0.02)
            moves[:, figures:] = influence @ weights.T
            miss = np.append(chosen.astype(np.float32) @ moves[:, :figures], weights @ off)
            swapped = _swap_broadly(moves, miss, chosen, rng)
            off, chosen = off + (1.0 * swapped - chosen) @ influence, swapped
        # The declared estimates weigh more each round, since many figures would drown them.
        weights = np.maximum(_FIGURES * 1.5**round_ / tolerance, 1)
        moves[:, figures:] = influence * weights
        miss = np.append(chosen.astype(np.float32) @ moves[:, :figures], weights * off)
        chosen = _swap_finely(moves, miss, chosen, rng)
    return rng.permutation(np.flatnonzero(best))


class _Estimates:
    """One real fit, and the drawn patients in its terms."""

    def __init__(self, real: RealFit, drawn: Cohort) -> None:
        self.real, self.cases = real, cases_of(real.plan, drawn)
        # An effect near zero has to keep its sign too.
        near = np.clip(np.abs(real.fit.values / real.fit.errors) / 2, _ANSWERS / 5, _ANSWERS)
        self.tolerance = np.where(real.answers, near, _OTHER_TERMS)[real.reported]

    def linearised(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each patient's influence on the chosen patients' estimates, and how far those lie
        from the real ones, both in real standard errors."""
        real, kept = self.real.fit, self.real.reported
        found = self.real.plan.estimator(self.cases, chosen[self.cases.patients])
        influence = by_patient(found.influence, self.cases.patients, len(chosen)) / real.errors
        miss = (found.values - real.values) / real.errors
        return np.clip(influence[:, kept], -1e3, 1e3), miss[kept]


def _figure_moves(drawn: Cohort, wanted: int, aims: Aims, more_columns: int) -> np.ndarray:
    """Return uncorrelated figures that sum, over the chosen patients, to how far they are missed.

    Beyond the real figures come others, held to what the drawn patients give as a whole. That reads
    no real value, and takes the luck of the draw out of the file.
    """
    count = min(aims.with_own.count or len(drawn.schema.columns), most_figures(wanted))
    figures = Figures.first(count, aims.real, aims.cell)
    moves = figures.of(drawn, more_columns)
    values = moves[:, : len(figures.products)]
    if not values.size:
        return moves
    centre = values.mean(axis=0, dtype=float)
    values -= centre.astype(np.float32)
    sample = values[:_MOST_CORRELATED]
    # Triangular, so that no real figure's value reaches a figure before it.
    weights = _whitening((sample.T @ sample).astype(float) / len(sample), 0.01)
    shift = np.clip(weights @ centre, -_FURTHEST, _FURTHEST) * (np.arange(len(centre)) < aims.count)
    importance = 1 / (_FIRST_FIGURES + np.arange(len(centre)))
    unit = np.sqrt(aims.real.patient_count * importance / importance.mean()) / wanted
    strmm(1, unit[:, None] * weights, values, side=1, lower=1, trans_a=1, overwrite_b=1)
    values += (unit * shift).astype(np.float32)
    return moves


def _whitening(covariance: np.ndarray, ridge: float) -> np.ndarray:
    identity = np.eye(len(covariance))
    if not len(covariance):
        return identity
    lower = np.linalg.cholesky(covariance + ridge * np.diag(np.maximum(np.diag(covariance), 1)))
    return solve_triangular(lower, identity, lower=True)


def _swap_broadly(
    moves: np.ndarray, miss: np.ndarray, chosen: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Swap random patients, each with a chance that grows with how much that helps.

    That is calibration with the least change of weights (Deville and Särndal 1992). Taking only the
    most helpful ones would fill the file with odd patients.
    """
    chosen, share, miss = chosen.copy(), 1.0, miss.astype(np.float32)
    noise = np.einsum("ij,ij->i", moves, moves) / 2  # what any move of that patient adds
    for _ in range(_BROAD_STEPS):
        harm = moves @ miss
        helps = np.where(chosen, 1, -1) * (harm - harm.mean()) - noise
        able = np.flatnonzero(helps > 0)
        able = able[np.argsort(-helps[able] / (1 - rng.random(len(able))))]
        leaving, joining = able[chosen[able]], able[~chosen[able]]
        gains = harm[leaving[: len(joining)]] - harm[joining[: len(leaving)]]
        pairs = np.searchsorted(np.cumsum(gains), share * (miss @ miss))
        change = np.zeros(len(chosen), np.float32)
        change[leaving[:pairs]], change[joining[:pairs]] = -1, 1
        reached = miss + change @ moves
        if reached @ reached < miss @ miss:
            chosen, miss, share = chosen ^ (change != 0), reached, min(1.2 * share, 1)
        elif pairs:
            share /= 2
        else:
            break
    return chosen


def _swap_finely(
    moves: np.ndarray, miss: np.ndarray, chosen: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Take out the noise that those chances left, one best pair at a time."""
    sides = [rng.permutation(np.flatnonzero(side))[:_FINE_PATIENTS] for side in (chosen, ~chosen)]
    chosen, miss = chosen.copy(), miss.astype(np.float32)
    changes = (-moves[sides[0]], moves[sides[1]])
    sizes = [(change**2).sum(axis=1) for change in changes]
    for _ in range(min(_FINE_SWAPS, *map(len, sides))):
        reached, pair = miss, []
        for change, size in zip(changes, sizes, strict=True):
            pair.append((size + 2 * (change @ reached)).argmin())
            reached, size[pair[-1]] = reached + change[pair[-1]], np.inf
        if reached @ reached < miss @ miss:
            miss = reached
            chosen[sides[0][pair[0]]], chosen[sides[1][pair[1]]] = False, True
    return chosen
