"""The linear part of a column's model: an ordered probit, fitted by ridge regression.

Trees need many rows to follow a smooth slope, and every row that they need is a row that they
can memorise. The line carries the slopes, and the trees are left with the exceptions.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr

from gatekeeper.synthesis.models.boosted.settings import Settings
from gatekeeper.synthesis.models.encoding.scale import score_of

_PENALTIES = np.array([1, 10, 40, 150, 600, 2_500, 10_000, 1e6])
_FOLDS = 5
_STEPS = 6


@dataclass(frozen=True, eq=False)
class Trend:
    weights: np.ndarray  # the last is the intercept
    spread: float  # of the held-out errors

    def predict(self, design: np.ndarray) -> np.ndarray:
        return design @ self.weights[:-1] + self.weights[-1]


def fit_trend(
    design: np.ndarray, scores: np.ndarray, patients: np.ndarray, settings: Settings
) -> tuple[Trend, np.ndarray]:
    """The trend, and for each row its prediction by a fit that never saw that patient."""
    parts = [np.flatnonzero(patients % _FOLDS == fold) for fold in range(_FOLDS)]
    blocks = [np.column_stack([design[rows], np.ones(len(rows), np.float32)]) for rows in parts]
    grams = np.array([block.T @ block for block in blocks], dtype=float)
    moments = np.array(
        [
            block.T @ scores[rows].astype(np.float32)
            for block, rows in zip(blocks, parts, strict=True)
        ],
        dtype=float,
    )

    def solve(without: int | None, penalty: float, noise: float | None) -> np.ndarray:
        used = np.arange(_FOLDS) != without
        gram, moment = grams[used].sum(0), moments[used].sum(0)
        ridge = np.append(np.full(design.shape[1], penalty), 1e-3)
        if noise is not None:
            ridge = _by_evidence(ridge, gram, moment, noise * settings.clear_slope**2)
        return np.linalg.solve(gram + np.diag(ridge), moment).astype(np.float32)

    def held_out(penalty: float, noise: float | None = None) -> np.ndarray:
        predicted = np.empty(len(scores))
        for fold, rows in enumerate(parts):
            predicted[rows] = blocks[fold] @ solve(fold, penalty, noise)
        return predicted

    errors = [float(np.mean((scores - held_out(penalty)) ** 2)) for penalty in _PENALTIES]
    penalty, noise = _PENALTIES[np.argmin(errors)], min(errors)
    predicted = held_out(penalty, noise)
    spread = max(float(np.std(scores - predicted)), 0.05)
    return Trend(solve(None, penalty, noise), spread), predicted


def _by_evidence(
    ridge: np.ndarray, gram: np.ndarray, moment: np.ndarray, noise: float
) -> np.ndarray:
    """Lift the penalty from clear slopes, and raise it on the others until they all but vanish.

    One penalty for all shrinks a real effect as much as it shrinks chance, and each chance slope
    that is kept tells a little about who was in the data. A slope is clear if it explains more than
    `noise`, given the others at their penalties. Damped steps let one of two alike columns stay.
    """
    rows = gram[-1, -1]
    penalties = np.minimum(ridge, rows / 4 + 1)
    for _ in range(_STEPS):
        inverse = np.linalg.inv(gram + np.diag(penalties))
        variance = np.diag(inverse)
        kept = np.maximum(1 - penalties * variance, 1e-6)
        evidence = np.maximum((inverse @ moment) ** 2 / (variance * kept * (noise + 1e-12)), 0.27)
        wanted = np.clip(kept / variance / evidence**3, 0.1, 50 * rows + 1)
        penalties = np.append(np.sqrt(penalties * wanted)[:-1], ridge[-1])
    return penalties


def upper_log_odds(centre: np.ndarray, spread: float, ranks: np.ndarray) -> np.ndarray:
    """log P(middle < z < high) − log P(low < z < middle) for z ~ N(centre, spread²).

    `ranks` holds low, middle and high, as shares of the column's rows.
    """
    low, middle, high = ((edge - centre) / spread for edge in score_of(ranks))
    return np.clip(_log_mass(middle, high) - _log_mass(low, middle), -12, 12)


def _log_mass(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    # Mirrored into the lower tail, where the logarithm of Φ keeps its precision.
    near, far = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    return near + np.log(np.maximum(-np.expm1(far - near), 1e-12))


def order_by_likeness(design: np.ndarray, codes: np.ndarray, size: int) -> np.ndarray:
    """Labels in the order of their first principal axis, so that neighbours are alike."""
    rows = np.arange(len(codes))
    members = sparse.csr_array((np.ones(len(codes), np.float32), (codes, rows)), (size, len(codes)))
    counts = np.bincount(codes, minlength=size)[:, None]
    profiles = (members @ design - counts * design.mean(axis=0)) / (counts + 10)
    axis = np.linalg.svd(profiles * np.sqrt(counts), full_matrices=False)[2][0]
    return np.argsort(profiles @ axis, kind="stable")
