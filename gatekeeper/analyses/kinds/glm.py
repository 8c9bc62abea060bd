"""Linear, logistic and Poisson regression, with the errors that R's `lm` and `glm` give."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit, logsumexp

from gatekeeper.analyses.protocol import Cases, Fit, Likelihood, maximum_likelihood

# From the linear predictor: the cumulant function, and its derivatives, the mean and the variance.
Family = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


def linear(cases: Cases, fitted: np.ndarray) -> Fit:
    outcome, count = cases.outcome - cases.offset, cases.terms.shape[1]
    if fitted.sum() <= count + 1 or not np.ptp(outcome[fitted]):
        return Fit.none(len(fitted), count)
    unit = outcome[fitted].std()
    outcome = (outcome - outcome[fitted].mean()) / unit
    scaled = replace(cases, outcome=outcome, offset=np.zeros(len(outcome)))
    found = maximum_likelihood(partial(_likelihood, _normal), scaled, fitted, 0)
    known = cases.terms[fitted] - cases.terms[fitted].mean(axis=0)
    known /= np.abs(known).max(axis=0) + 1e-300
    slopes, _, rank, _ = np.linalg.lstsq(known, outcome[fitted], rcond=None)
    spread = np.linalg.norm(outcome[fitted] - known @ slopes) / np.sqrt(len(known) - rank - 1)
    fit = Fit(unit * found.values, unit * spread * found.errors, unit * found.influence)
    return fit.keeping(np.full(count, spread > 1e-7))  # an exact relation has no error


def logistic(cases: Cases, fitted: np.ndarray) -> Fit:
    if not 0 < cases.outcome[fitted].sum() < fitted.sum():
        return Fit.none(*cases.terms.shape)
    start = logit(cases.outcome[fitted].mean()) - cases.offset[fitted].mean()
    return maximum_likelihood(partial(_likelihood, _binomial), cases, fitted, start)


def poisson(cases: Cases, fitted: np.ndarray) -> Fit:
    if not cases.outcome[fitted].sum() > 0:
        return Fit.none(*cases.terms.shape)
    start = np.log(cases.outcome[fitted].sum()) - logsumexp(cases.offset[fitted])
    return maximum_likelihood(partial(_likelihood, _poisson), cases, fitted, start)


def _likelihood(family: Family, cases: Cases, fitted: np.ndarray) -> Likelihood:
    def at(coefficients: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        predictor = cases.terms @ coefficients + cases.offset
        cumulant, mean, variance = family(predictor)
        return (
            (cases.outcome * predictor - cumulant)[fitted].sum(),
            (cases.terms.T * np.where(fitted, variance, 0)) @ cases.terms,
            cases.terms * (cases.outcome - mean)[:, None],
        )

    return at


def _normal(predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return predictor**2 / 2, predictor, np.ones(len(predictor))


def _binomial(predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    chance = expit(predictor)
    return np.logaddexp(0, predictor), chance, chance * (1 - chance)


def _poisson(predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rate = np.exp(predictor)
    return rate, rate, rate
