"""How hard each row pulls on a regression's coefficients: its score, the slope of its likelihood.

lifelines takes time in the square of the rows for this, and no library gives it for rows that are
not in the fit. Tests hold these figures to the libraries' own.
"""

import numpy as np
from scipy.special import expit

from gatekeeper.analyses.design import Cases
from gatekeeper.core.analysis import AnalysisKind


def scores(
    kind: AnalysisKind, cases: Cases, coefficients: np.ndarray, fitted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every row's score, and the information matrix of the rows flagged as `fitted`.

    Outside a Cox regression, the last coefficient is the intercept.
    """
    if kind == "cox":
        return _cox(cases, coefficients, fitted)
    terms = np.column_stack([cases.terms, np.ones(len(fitted))])
    expected, weights = terms @ coefficients, fitted.astype(float)
    if kind == "logistic":
        expected = expit(expected)
        weights *= expected * (1 - expected)
    return terms * (cases.outcome - expected)[:, None], (terms.T * weights) @ terms


def _cox(
    cases: Cases, coefficients: np.ndarray, fitted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Score residuals with Efron's ties (Therneau and Grambsch 2000, section 4.5)."""
    terms, happened = cases.terms, cases.outcome == 1
    times, moment = np.unique(cases.time, return_inverse=True)
    risk = np.exp(np.clip(terms @ coefficients, -50, 50))

    def by_moment(at: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(at, column, len(times)) for column in values.T])

    weighted = np.column_stack([np.ones(len(risk)), terms]) * risk[:, None]
    at_risk = np.cumsum(by_moment(moment[fitted], weighted[fitted])[::-1], axis=0)[::-1]
    events = fitted & happened
    leaving = by_moment(moment[events], weighted[events])

    # One step an event. Tied events leave the risk set together, a share at each of their steps.
    at = np.sort(moment[events])
    tied = np.bincount(at, minlength=len(times))
    gone = ((np.arange(len(at)) - np.searchsorted(at, at)) / tied[at])[:, None]
    totals = at_risk[at] - gone * leaving[at]
    means = totals[:, 1:] / totals[:, :1]
    steps = np.column_stack([np.ones(len(at)), means]) / totals[:, :1]
    exposed = np.cumsum(by_moment(at, steps), axis=0)[moment]
    exposed -= happened[:, None] * by_moment(at, gone * steps)[moment]

    typical = np.where(
        tied[:, None] > 0,
        by_moment(at, means) / np.maximum(tied, 1)[:, None],
        at_risk[:, 1:] / np.maximum(at_risk[:, :1], 1e-300),
    )
    residuals = happened[:, None] * (terms - typical[moment])
    residuals -= risk[:, None] * (terms * exposed[:, :1] - exposed[:, 1:])
    return residuals, (terms.T * (fitted * risk * exposed[:, 0])) @ terms - means.T @ means
