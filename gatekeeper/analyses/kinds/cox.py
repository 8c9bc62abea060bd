"""Cox regression, by stratum, with Efron's method for ties."""

import numpy as np
import pandas as pd

from gatekeeper.analyses.protocol import Cases, Fit, Likelihood, maximum_likelihood


def fit(cases: Cases, fitted: np.ndarray) -> Fit:
    if not cases.outcome[fitted].any():
        return Fit.none(*cases.terms.shape)
    return maximum_likelihood(_stratified, cases, fitted, None)


def _stratified(cases: Cases, fitted: np.ndarray) -> Likelihood:
    strata = [
        (rows, _partial_likelihood(cases.only(rows), fitted[rows]))
        for rows in pd.Series(cases.strata).groupby(cases.strata).indices.values()
        if (fitted[rows] * cases.outcome[rows]).any()
    ]

    def at(coefficients: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        heights, informations, parts = zip(*(one(coefficients) for _, one in strata), strict=True)
        scores = np.zeros(cases.terms.shape)
        scores[np.concatenate([rows for rows, _ in strata])] = np.concatenate(parts)
        return sum(heights), np.sum(informations, axis=0), scores

    return at


def _partial_likelihood(cases: Cases, fitted: np.ndarray) -> Likelihood:
    """The rows' scores are the score residuals of Therneau and Grambsch (2000, section 4.5)."""
    terms, happened = cases.terms, cases.outcome == 1
    times, moment = np.unique(cases.time, return_inverse=True)
    events = fitted & happened
    # One step an event. Tied events leave the risk set together, a share at each of their steps.
    steps = np.sort(moment[events])
    tied = np.bincount(steps, minlength=len(times))
    gone = ((np.arange(len(steps)) - np.searchsorted(steps, steps)) / tied[steps])[:, None]

    def by_moment(moments: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(moments, column, len(times)) for column in values.T])

    def at(coefficients: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        predictor = terms @ coefficients + cases.offset
        # A skewed covariate needs all the range that a float has, on both sides of 1.
        predictor -= (predictor[fitted].max() + predictor[fitted].min()) / 2
        risk = np.exp(predictor)
        weighted = np.column_stack([risk, terms * risk[:, None]])
        at_risk = np.cumsum(by_moment(moment[fitted], weighted[fitted])[::-1], axis=0)[::-1]
        totals = at_risk[steps] - gone * by_moment(moment[events], weighted[events])[steps]
        means = totals[:, 1:] / totals[:, :1]
        hazards = np.column_stack([np.ones(len(steps)), means]) / totals[:, :1]
        exposed = np.cumsum(by_moment(steps, hazards), axis=0)[moment]
        exposed -= happened[:, None] * by_moment(steps, gone * hazards)[moment]
        typical = np.where(
            tied[:, None] > 0,
            by_moment(steps, means) / np.maximum(tied, 1)[:, None],
            at_risk[:, 1:] / np.maximum(at_risk[:, :1], 1e-300),
        )
        scores = happened[:, None] * (terms - typical[moment])
        scores -= risk[:, None] * (terms * exposed[:, :1] - exposed[:, 1:])
        return (
            predictor[events].sum() - np.log(totals[:, 0]).sum(),
            (terms.T * np.where(fitted, risk * exposed[:, 0], 0)) @ terms - means.T @ means,
            scores,
        )

    return at
