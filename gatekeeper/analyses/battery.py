"""Random analyses that nobody declared, fitted to the real patients and to a file.

Each is a regression on three random columns, as they stand and on the complete rows. They are
drawn after the file is made, so no choice of rows has seen them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gatekeeper.analyses.features import Feature, features_of
from gatekeeper.analyses.figures import Aims
from gatekeeper.analyses.fitting import fit
from gatekeeper.analyses.kinds import cox, glm
from gatekeeper.analyses.protocol import Cases, Estimator, Fit
from gatekeeper.analyses.values import labels, numbers
from gatekeeper.cohort.cohort import PATIENT, Cohort
from gatekeeper.core.formula import column
from gatekeeper.core.request import MAIN_TABLE

_COVARIATES = 3
_FEWEST_ROWS = 50
_MOST_ANALYSES, _FEWEST_ANALYSES, _MOST_ROWS = 40, 4, 1_000_000  # the rows of all, for each type


@dataclass(frozen=True)
class _Question:
    estimator: Estimator
    outcome: Feature
    covariates: tuple[Feature, ...]
    time: Feature | None = None
    crossed: int | None = None  # the covariate by which the first is multiplied, as a last term

    def answer(self, rows: pd.DataFrame) -> Fit:
        used = (self.outcome, self.time or self.outcome, *self.covariates)
        outcome, time, *terms = (_as_it_stands(feature, rows) for feature in used)
        if self.crossed is not None:
            terms.append(terms[0] * terms[self.crossed])
        cases = Cases.plain(np.column_stack(terms), outcome)
        cases = replace(cases, patients=rows[PATIENT].to_numpy(), time=time)
        cases = cases.only(np.isfinite(outcome + time + cases.terms.sum(axis=1)))
        if len(cases.outcome) < _FEWEST_ROWS:
            return Fit.none(0, len(terms))
        return fit(self.estimator, cases)


def battery(
    real: Cohort, synthetic: Cohort, cell: int, seed: int
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each type of term, with two figures for each real estimate of it.

    They are the file's distance from it, and the file's standard error, both in real errors. Both
    are NaN where the file gives no estimate.
    """
    rng, schema = np.random.default_rng(seed), real.schema
    held, made = (cohort.rows[MAIN_TABLE] for cohort in (real, synthetic))
    features = features_of(schema, held, held[PATIENT].to_numpy(), cell)
    plain = [f for f in features if f.form in ("level", "number") and f.common]
    flags = [f for f in plain if f.label is not None or held[f.column].nunique() == 2]
    amounts = [f for f in plain if f not in flags]
    designs = (declared.plan.design for declared in Aims(real, cell, 0).declared)
    follow_up = [
        (Feature(time.text, "number"), Feature(event.text, "level", label=marked))
        for (time, *events), marked in dict.fromkeys((d.formula.outcomes, d.event) for d in designs)
        for event in events
        if time.op == event.op == "column"
    ]

    def question(name: str) -> _Question | None:
        estimator, outcomes = (glm.logistic, flags) if name == "logistic" else (glm.linear, amounts)
        time, offered = None, [plain[i] for i in rng.permutation(len(plain))]
        if name == "cox" and follow_up:
            estimator, (time, outcome) = cox.fit, follow_up[rng.integers(len(follow_up))]
        elif name != "cox" and outcomes:
            outcome = outcomes[rng.integers(len(outcomes))]
        else:
            return None
        taken = {outcome.column, (time or outcome).column}
        others = {f.column: f for f in offered if f.column not in taken}
        covariates = tuple(others.values())[:_COVARIATES]
        crossed = {"interaction": 1, "curvature": 0}.get(name)
        if name == "curvature":
            covariates = tuple(sorted(covariates, key=lambda f: f not in amounts))
        if len(covariates) <= (crossed or 0):
            return None
        return _Question(estimator, outcome, covariates, time, crossed)

    count = int(np.clip(_MOST_ROWS // len(held), _FEWEST_ANALYSES, _MOST_ANALYSES))
    for name in ("linear", "logistic", "cox", "interaction", "curvature"):
        found = [np.empty((0, 2))]
        for asked in filter(None, dict.fromkeys(question(name) for _ in range(count))):
            truth, answer = asked.answer(held), asked.answer(made)
            both = np.column_stack([np.abs(answer.values - truth.values), answer.errors])
            both = both / truth.errors[:, None]
            counted = np.isfinite(truth.errors)
            counted[:-1] &= asked.crossed is None
            found.append(both[counted])
        distances, errors = np.concatenate(found).T
        yield name, distances, errors


def _as_it_stands(feature: Feature, rows: pd.DataFrame) -> np.ndarray:
    """Return a level's flag, or a number without a cap. One of two values is a flag too."""
    if feature.label is not None:
        is_level = labels(column(feature.column), rows) == feature.label
        return np.where(rows[feature.column].isna(), np.nan, is_level)
    values = numbers(column(feature.column), rows)
    if feature.points and np.ptp(feature.points[0]) == 1:
        return values - feature.points[0][0]
    return values
