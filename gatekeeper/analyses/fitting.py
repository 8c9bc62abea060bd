"""Fitting declared analyses to cohorts, real and synthetic alike."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from scipy import sparse

from gatekeeper.analyses.planning import Plan, Unfittable, plans
from gatekeeper.analyses.protocol import Cases, Estimator, Fit
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.analysis import Analysis
from gatekeeper.core.formula import name_of
from gatekeeper.core.request import MAIN_TABLE


@dataclass(frozen=True, eq=False)
class RealFit:
    """One model of the real patients, which a file has to agree with."""

    plan: Plan
    cohort: Cohort
    fit: Fit

    @classmethod
    def of(cls, plan: Plan, cohort: Cohort) -> "RealFit":
        return cls(plan, cohort, fit(plan.estimator, cases_of(plan, cohort)))

    @property
    def reported(self) -> np.ndarray:
        """Flags the estimates that exist, and have whole cells of patients behind them."""
        reportable = np.array([e.reportable for e in self.plan.estimands], bool)
        return np.isfinite(self.fit.errors) & reportable

    @property
    def answers(self) -> np.ndarray:
        """Flags those of them that the analysis was declared for."""
        return self.reported & np.array([e.asked for e in self.plan.estimands], bool)

    @property
    def withholds(self) -> bool:
        return self.answers.sum() < sum(estimand.asked for estimand in self.plan.estimands)

    def coded_on(self, synthetic: Cohort) -> "RealFit":
        """Return the real fit with the knots and centres that software takes from the file.

        A spline's coefficients compare only in one basis, and the file's shows no real extreme.
        """
        plan = self.plan
        if not plan.design.has_bases:
            return self
        try:
            design = plan.design.coded_on(rows_of(plan.analysis, synthetic))
            recoded = RealFit.of(replace(plan, design=design), self.cohort)
        except (FormulaicError, ValueError):  # the file has too few values for the basis
            return self
        return recoded if np.array_equal(recoded.reported, self.reported) else self


def real_fits(
    cohort: Cohort, cell: int, analyses: tuple[Analysis, ...] | None = None
) -> list[RealFit]:
    """Fit every model of these analyses, by default the declared ones. Raises Unfittable."""
    fits = []
    for analysis in dict.fromkeys(cohort.schema.analyses if analyses is None else analyses):
        found = [RealFit.of(p, cohort) for p in plans(analysis, rows_of(analysis, cohort), cell)]
        first = name_of(next(iter(analysis.model.terms), ()))
        if not any(
            answer and (estimand.term == first or estimand.time is not None)
            for real in found
            for estimand, answer in zip(real.plan.estimands, real.answers, strict=True)
        ):
            raise Unfittable(
                analysis,
                f"`{first or analysis.outcomes[0]}` has no finite estimate",
                "Leave out any adjustment that the exposure determines or follows from, and any "
                "term that gives the outcome away. Join groups with few events.",
            )
        fits += [real for real in found if real.reported.any()]
    return fits


def rows_of(analysis: Analysis, cohort: Cohort) -> pd.DataFrame:
    rows = cohort.rows[MAIN_TABLE]
    return rows.iloc[cohort.first_rows] if analysis.rows == "first" else rows


def cases_of(plan: Plan, cohort: Cohort) -> Cases:
    return plan.design.cases(rows_of(plan.analysis, cohort))


def fit(estimator: Estimator, cases: Cases) -> Fit:
    """Fit all the cases. Where a patient has several, standard errors are clustered by patient."""
    found, patients = estimator(cases, np.full(len(cases.outcome), True)), np.unique(cases.patients)
    if len(patients) == len(cases.patients) or len(patients) < 2:
        return found
    # The sandwich of Liang and Zeger (1986), and for Cox's model of Lin and Wei (1989).
    influence = by_patient(found.influence, cases.patients, patients[-1] + 1)
    errors = np.linalg.norm(influence, axis=0) * np.sqrt(len(patients) / (len(patients) - 1))
    return replace(found, errors=errors).keeping(np.isfinite(found.errors) & (errors > 0))


def by_patient(values: np.ndarray, patients: np.ndarray, count: int) -> np.ndarray:
    """Sum a matrix's rows into one for each of `count` patients."""
    ones, rows = np.ones(len(patients), values.dtype), np.arange(len(patients))
    return sparse.csr_array((ones, (patients, rows)), (count, len(patients))) @ values
