"""Cox and logistic estimates on made-up cohorts with skewed covariates, beside a second solver.

It runs in this process. The second solver is SciPy's trust-region search on statsmodels' own
likelihood, score and Hessian, from zero.
"""

import warnings
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit
from statsmodels.discrete.discrete_model import Logit
from statsmodels.duration.hazard_regression import PHReg

from benchmarks.harness import arguments, save
from gatekeeper.analyses.fitting import real_fits
from gatekeeper.analyses.planning import Unfittable
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.analysis import Analysis
from gatekeeper.core.schema import Column, Schema

TERMS = ["treated", "age", "marker"]
AGREES = 0.01  # standard errors


def skewed(seed: int, patients: int | None = None) -> pd.DataFrame:
    """A marker with a log-normal σ of 0.8 to 2.4, which acts through its logarithm."""
    rng = np.random.default_rng(seed)
    size, sigma = patients or rng.integers(200, 800), rng.uniform(0.8, 2.4)
    age, treated, level = (
        rng.normal(62, 12, size).round(),
        rng.random(size) < 0.5,
        rng.normal(size=size),
    )
    risk = (age - 62) / 30 - 0.4 * treated + rng.uniform(0.3, 0.9) * sigma * level
    until, end = rng.exponential(80 / np.exp(risk)), rng.uniform(20, 150, size)
    columns = {
        "treated": treated,
        "age": age,
        "marker": np.exp(2 + sigma * level).round(2),
        "weeks": np.ceil(np.minimum(until, end)),
        "died": until < end,
        "relapsed": rng.random(size) < expit(risk),
    }
    return pd.DataFrame(columns).astype(float)


def verdicts(seed: int) -> Iterator[str]:
    rows = skewed(seed)
    schema = Schema(columns=tuple(Column(name=name, type="number") for name in rows))
    units = rows[TERMS].std().to_numpy()
    terms = (rows[TERMS] - rows[TERMS].median()).to_numpy() / units
    models = {
        ("cox", "weeks, died"): PHReg(rows.weeks, terms, rows.died, ties="efron"),
        ("logistic", "relapsed"): Logit(rows.relapsed, np.column_stack([terms, rows.age**0])),
    }
    for (kind, left), model in models.items():
        analysis = Analysis(kind=kind, formula=f"{left} ~ {' + '.join(TERMS)}")
        try:
            ours = real_fits(Cohort.flat(schema, rows), 5, (analysis,))[0].fit
        except Unfittable:
            yield "unfittable"
            continue
        with warnings.catch_warnings(action="ignore"):
            second = minimize(
                lambda at, model=model: np.nan_to_num(
                    -model.loglike(at), nan=np.inf, neginf=np.inf
                ),
                np.zeros(model.exog.shape[1]),
                jac=lambda at, model=model: -model.score(at),
                hess=lambda at, model=model: -model.hessian(at),
                method="trust-exact",
            )
        distances = np.abs(second.x[:3] / units - ours.values) / ours.errors
        yield "agrees" if (distances < AGREES).all() else "differs"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--cohorts", type=int, default=200)
    cohorts = parser.parse_args().cohorts
    found = Counter(verdict for seed in range(cohorts) for verdict in verdicts(seed))
    save("solvers", f"{cohorts} cohorts", dict(found))


if __name__ == "__main__":
    main()
