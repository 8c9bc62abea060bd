"""Regressions by statsmodels and lifelines. Each is imported when it is first needed."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gatekeeper.analyses.design import Cases, Design, Unfittable, designs_of
from gatekeeper.analyses.scores import scores
from gatekeeper.core.analysis import AnalysisKind
from gatekeeper.core.schema import Schema

Z = 1.96  # standard errors on either side of a 95% interval
_ENDLESS = 50  # a standard error, in log odds or log hazard, that only an infinite effect has


@dataclass(frozen=True, eq=False)
class Fit:
    """One figure a term, in the term's unit. NaN where the rows cannot tell its effect."""

    values: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True, eq=False)
class RealFit:
    """One regression on the real rows, which a file has to agree with."""

    design: Design
    fit: Fit
    declared: bool  # False for the exposure alone, which shows whether confounding was kept

    @property
    def told(self) -> np.ndarray:
        """Flags the terms that have an estimate, with whole cells of patients behind it."""
        return np.isfinite(self.fit.errors) & [term.whole_cells for term in self.design.terms]

    @property
    def answers(self) -> np.ndarray:
        """Flags those of them that the analysis was declared for."""
        exposure = self.design.analysis.exposure
        return self.told & [self.declared and t.column == exposure for t in self.design.terms]

    @property
    def withholds_levels(self) -> bool:
        exposure = self.design.analysis.exposure
        return self.declared and self.answers.sum() < sum(
            term.column == exposure for term in self.design.terms
        )


def real_fits(schema: Schema, rows: pd.DataFrame, patients: np.ndarray, cell: int) -> list[RealFit]:
    """Every declared analysis, and its exposure without adjustment. Raises Unfittable."""
    fits = []
    for analysis in dict.fromkeys(schema.analyses):
        designs = designs_of(analysis, schema, rows, patients, cell)
        found = [RealFit(design, fit(design, rows, patients), True) for design in designs]
        found = [real for real in found if real.answers.any()]
        if not found:
            raise Unfittable(
                analysis,
                f"the effect of `{analysis.exposure}` has no finite estimate",
                "Leave out any adjustment that the exposure determines or follows from, and any "
                "that gives the outcome away.",
            )
        if analysis.adjust:
            alone = found[0].design.unadjusted()
            found.append(RealFit(alone, fit(alone, rows, patients), False))
        fits += found
    return fits


def fit(design: Design, rows: pd.DataFrame, patients: np.ndarray | None = None) -> Fit:
    """Where a patient has several rows, standard errors are clustered by patient."""
    is_level = np.array([term.level is not None for term in design.terms])
    kind, cases = design.analysis.kind, design.cases(rows)
    if kind != "linear":
        cases = _without_certain_levels(kind, cases, design)
    # Adjustments go first, so that it is the exposure which is lost if they determine it.
    is_exposure = np.array([term.column == design.analysis.exposure for term in design.terms])
    usable = _independent(cases.terms, np.argsort(is_exposure, kind="stable"))
    lost_level = is_exposure & is_level & ~usable & cases.terms.any(axis=0)
    values, errors = np.full((2, len(design.terms)), np.nan)
    if not lost_level.any():  # the other levels would get another reference
        cases = replace(cases, terms=cases.terms[:, usable])
        owners = None if patients is None else patients[cases.positions]
        found = regress(kind, cases, owners)
        values[usable], errors[usable] = found.values, found.errors
    return Fit(values, errors)


def regress(kind: AnalysisKind, cases: Cases, patients: np.ndarray | None = None) -> Fit:
    """A term that those before it determine gets no estimate."""
    values, errors = np.full((2, cases.terms.shape[1]), np.nan)
    usable = _independent(cases.terms, np.arange(len(values)))
    if not usable.any() or not (cases.outcome.any() if kind == "cox" else np.ptp(cases.outcome)):
        return Fit(values, errors)
    cases = replace(cases, terms=cases.terms[:, usable])
    groups = None if patients is None else pd.factorize(patients)[0]
    if groups is not None and groups.max() + 1 == len(groups):
        groups = None
    # A ValueError is how both libraries say that a fit did not converge.
    with suppress(ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a library's warning can quote a patient's value
        found = _cox(cases, groups) if kind == "cox" else _glm(kind, cases, groups)
        values[usable], errors[usable] = (figures[: usable.sum()] for figures in found)
    scale = cases.outcome.std() if kind == "linear" else 1
    finite = (errors > 1e-9 * scale) & (errors < _ENDLESS * scale)
    return Fit(np.where(finite, values, np.nan), np.where(finite, errors, np.nan))


def _glm(
    kind: AnalysisKind, cases: Cases, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.regression.linear_model import OLS

    terms = np.column_stack([cases.terms, np.ones(len(cases.terms))])
    model = OLS(cases.outcome, terms) if kind == "linear" else GLM(cases.outcome, terms, Binomial())
    result = model.fit()
    if groups is None:
        return result.params, result.bse
    # A sandwich would give an infinite effect a small error.
    endless = (result.bse >= _ENDLESS) & (kind == "logistic")
    robust = model.fit(cov_type="cluster", cov_kwds={"groups": groups})
    return robust.params, np.where(endless, np.nan, robust.bse)


def _cox(cases: Cases, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    from lifelines import CoxPHFitter

    frame = pd.DataFrame(cases.terms).add_prefix("x").assign(time=cases.time, event=cases.outcome)
    try:
        model = CoxPHFitter().fit(frame, "time", "event")
    except ValueError:  # a skewed column makes full Newton steps overshoot
        model = CoxPHFitter().fit(frame, "time", "event", fit_options={"step_size": 0.25})
    values, errors = model.params_.to_numpy(), model.standard_errors_.to_numpy()
    if groups is None:
        return values, errors
    # Lin and Wei (1989).
    pulls = scores("cox", cases, values, np.full(len(groups), True))[0]
    by_patient = pd.DataFrame(pulls @ model.variance_matrix_.to_numpy()).groupby(groups).sum()
    return values, np.where(errors < _ENDLESS, np.linalg.norm(by_patient, axis=0), np.nan)


def _without_certain_levels(kind: AnalysisKind, cases: Cases, design: Design) -> Cases:
    """A level whose outcome never varies has an infinite effect, and in that limit its rows say
    nothing about the other terms."""
    certain = np.full(len(cases.outcome), False)
    for term, values in zip(design.terms, cases.terms.T, strict=True):
        seen = cases.outcome[values == 1]
        if term.level is not None and (not seen.any() or (kind == "logistic" and seen.all())):
            certain |= values == 1
    return cases.only(~certain)


def _independent(terms: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Flags each term that the intercept and the terms before it do not determine."""
    usable = np.full(terms.shape[1], False)
    if len(terms) <= terms.shape[1] + 1:
        return usable
    rest = np.atleast_2d(np.cov(terms, rowvar=False))
    floor = 1e-9 * np.diag(rest) + 1e-14
    for index in order:
        if rest[index, index] > floor[index]:
            usable[index] = True
            rest = rest - np.outer(rest[index], rest[index]) / rest[index, index]
    return usable
