"""What every kind of analysis takes and gives, and the solver that the regressions share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

Z = 1.96  # standard errors on either side of a 95% interval
_MOST_STEPS, _MOST_HALVINGS = 100, 40
_CONVERGED = 1e-8  # the squared distance from the maximum, in standard errors


@dataclass(frozen=True, eq=False)
class Cases:
    """A table's complete rows, as numbers. What an analysis does not have is zero."""

    patients: np.ndarray
    terms: np.ndarray  # row × term
    outcome: np.ndarray  # the number, or 1 for an event
    time: np.ndarray
    offset: np.ndarray
    strata: np.ndarray

    @classmethod
    def plain(cls, terms: np.ndarray, outcome: np.ndarray) -> "Cases":
        """Make cases in which each row is another patient."""
        zeros = np.zeros(len(outcome))
        return cls(np.arange(len(outcome)), terms, outcome, zeros, zeros, zeros.astype(int))

    def only(self, kept: np.ndarray) -> "Cases":
        return Cases(**{name: values[kept] for name, values in vars(self).items()})


@dataclass(frozen=True, eq=False)
class Fit:
    """Estimates and their standard errors. Both are NaN where the rows give no estimate."""

    values: np.ndarray
    errors: np.ndarray
    # Row × estimate: how far each row moves an estimate, or would if it were among those fitted.
    influence: np.ndarray

    @classmethod
    def none(cls, rows: int, estimates: int) -> "Fit":
        values, errors = np.full((2, estimates), np.nan)
        return cls(values, errors, np.zeros((rows, estimates)))

    def keeping(self, kept: np.ndarray) -> "Fit":
        values, errors = np.where(kept, [self.values, self.errors], np.nan)
        return Fit(values, errors, np.where(kept, self.influence, 0))


@dataclass(frozen=True)
class Estimand:
    """What one estimate is of."""

    term: str  # as a formula spells it
    level: str | None = None  # None for a number
    reference: str | None = None
    time: float | None = None  # of a point on a curve
    reportable: bool = True  # enough patients stand behind it to be shown or aimed at
    asked: bool = True  # the analysis was declared for it; otherwise it supports those


class Estimator(Protocol):
    def __call__(self, cases: Cases, fitted: np.ndarray) -> Fit:
        """Fit the rows that are flagged, and give the influence of all."""


@dataclass(frozen=True)
class Kind:
    """A kind of analysis: a regression, with a coefficient for each term, or a curve by group."""

    outcome: Literal["number", "count", "event", "time to event"]
    regression: Estimator | None = None
    # From the real cases, their groups' names and the smallest cell. The groups are the strata.
    curve: Callable[[Cases, list[str], int], tuple[list[Estimand], Estimator]] | None = None
    takes: tuple[str, ...] = ()  # of "offset" and "strata"
    ratio: bool = False  # its estimates are logarithms of ratios


# From coefficients: the fitted rows' log likelihood and information matrix, and every row's score.
Likelihood = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]


def maximum_likelihood(
    model: Callable[[Cases, np.ndarray], Likelihood],
    cases: Cases,
    fitted: np.ndarray,
    intercept: float | None,
) -> Fit:
    """Fit a model by Newton's method, halving any step that does not raise the likelihood.

    `intercept` is where the search for one starts. An estimate counts only once the score has
    vanished and the coefficient has come to rest. So a term has none if the others determine it,
    or if it separates the outcomes and its effect is infinite.
    """
    count, known = cases.terms.shape[1], cases.terms[fitted]
    if len(known) <= count + 1:
        return Fit.none(len(fitted), count)
    spans = np.ptp(known, axis=0)
    units = np.where(spans > 0, known.std(axis=0), 1)
    terms = (cases.terms - np.median(known, axis=0)) / units
    aliases = _aliases(terms[fitted], cases.strata[fitted])
    start = np.zeros(count)
    if intercept is not None:
        terms, start = np.column_stack([terms, np.ones(len(terms))]), np.append(start, intercept)
        aliases = np.pad(aliases, (0, 1))
    scaled = Cases(**vars(cases) | {"terms": terms})
    # No score points along an alias, so any curvature there leaves the other estimates alone.
    ridge = len(known) * aliases + 1e-13 * np.eye(len(start))
    with np.errstate(all="ignore"):
        found = _climb(model(scaled.only(fitted), np.full(len(known), True)), start, ridge)
        if found is None:
            return Fit.none(len(fitted), count)
        _, information, scores = model(scaled, fitted)(found)
        covariance = np.linalg.inv(information + ridge)[:, :count] / units
        step, errors = scores[fitted].sum(axis=0) @ covariance, np.sqrt(np.diag(covariance) / units)
        influence = np.nan_to_num(scores @ covariance, posinf=0, neginf=0)
    at_rest = (np.abs(step) * spans < 1e-3) & (errors * spans < 5e3)
    fit = Fit(found[:count] / units, errors, influence)
    return fit.keeping(at_rest & (np.diag(aliases)[:count] < 1e-10))


def _climb(likelihood: Likelihood, at: np.ndarray, ridge: np.ndarray) -> np.ndarray | None:
    """Return the coefficients at which the score vanishes, or None if they were not reached."""
    height, information, scores = likelihood(at)
    for _ in range(_MOST_STEPS):
        score = scores.sum(axis=0)
        try:
            step = np.linalg.solve(information + ridge, score)
        except np.linalg.LinAlgError:
            return None
        if abs(step @ score) < _CONVERGED:
            return at + step
        for _ in range(_MOST_HALVINGS):
            reached, information, scores = likelihood(at + step)
            if np.isfinite(reached + information.sum()) and reached >= height - 1e-12 * abs(height):
                break
            step /= 2
        else:
            return None
        at, height = at + step, reached
    return None


def _aliases(terms: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return the projection on the combinations of terms that are constant within each stratum."""
    sizes = np.maximum(np.bincount(strata), 1)
    means = np.column_stack([np.bincount(strata, column) / sizes for column in terms.T])
    centred = terms - means[strata]
    variances, directions = np.linalg.eigh(centred.T @ centred / len(terms))
    flat = directions[:, variances < 1e-12]
    return flat @ flat.T
