"""What each ε costs: the private models' task and detection AUC on a public table.

    python -m benchmarks.dp_curve --data DIR adult --repeats 3
    python -m benchmarks.dp_curve --table

Each file is made as in a run under `public-dp`, from the unedited draft and 80% of the rows.
Both classifiers are scikit-learn's gradient boosting at its defaults.
"""

import json
import time
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from benchmarks import harness, tables
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.record import PrivacyBudget
from gatekeeper.core.schema import Schema
from gatekeeper.execution.options import Options
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.pipeline.recipes import first_recipes
from gatekeeper.synthesis.models.catalogue import CATALOGUE
from gatekeeper.synthesis.synthesise import TrainingSet, synthesise

MODELS = [name for name, entry in CATALOGUE.items() if entry.differentially_private]
EPSILONS = [0.5, 1, 3, 8]


def measure(name: str, data: Path, models: list[str], epsilons: list[float], repeats: int) -> None:
    request, policy = tables.draft(name, data).request, load_policy("public-dp")
    table, cell = load_cohort(request), policy.privacy.smallest_cell.limit
    rows = table.rows.sample(frac=1, random_state=0)
    holdout, train = rows[: len(rows) // 5], rows[len(rows) // 5 :].reset_index(drop=True)
    training = TrainingSet(
        Cohort.flat(table.schema, train, np.arange(len(train)), request.rules), cell
    )
    harness.save("dp_curve", f"{name}/real", quality(train, holdout, table.schema))
    for model, epsilon in product(models, epsilons):
        [recipe] = first_recipes(policy, Options(models=(model,)), None)
        budget = PrivacyBudget(epsilon=epsilon, delta=policy.differential_privacy.delta)
        fits = []
        for seed in range(repeats):
            started = time.process_time()
            made = synthesise(recipe.model_copy(update={"budget": budget}), training, seed)
            seconds = round(time.process_time() - started, 1)
            fits.append(
                quality(made.cohort.records, holdout, table.schema) | {"cpu_seconds": seconds}
            )
        result = {figure: [fit[figure] for fit in fits] for figure in fits[0]}
        harness.save("dp_curve", f"{name}/{model}/{epsilon:g}", result)


def quality(rows: pd.DataFrame, holdout: pd.DataFrame, schema: Schema) -> dict[str, float]:
    both = pd.concat([holdout, rows], ignore_index=True)
    for column in schema.columns:
        if column.is_categorical:
            both[column.name] = pd.Categorical(both[column.name]).codes
    real, made = both[: len(holdout)], both[len(holdout) :]
    known = made[made[schema.target].isin(real[schema.target])]
    features = [name for name in schema.names if name != schema.target and known[name].count()]
    learner = HistGradientBoostingClassifier(random_state=0)
    chances = learner.fit(known[features], known[schema.target]).predict_proba(real[features])
    mixed = pd.concat([real, made.sample(min(len(real), len(made)), random_state=0)])
    told = cross_val_score(learner, mixed, mixed.index >= len(real), cv=3, scoring="roc_auc")
    task = roc_auc_score(real[schema.target], chances[:, -1])
    return {"task": round(task, 4), "detection": round(told.mean(), 4)}


def markdown(name: str) -> str:
    stored = json.loads((harness.RESULTS / "dp_curve.json").read_text())["results"]

    def cell(model: str, epsilon: float) -> str:
        found = stored[f"{name}/{model}/{epsilon:g}"]
        return f"{fmean(found['task']):.3f} / {fmean(found['detection']):.2f}"

    rows = [["Model", *(f"ε = {e:g}" for e in EPSILONS)], ["---"] * (len(EPSILONS) + 1)]
    rows += [[f"`{model}`", *(cell(model, e) for e in EPSILONS)] for model in MODELS]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("name", nargs="?", default="adult", help="a table with a binary target")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--epsilons", type=float, nargs="+", default=EPSILONS)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--table", action="store_true", help="print the stored means")
    options = parser.parse_args()
    if options.table:
        print(markdown(options.name))
    else:
        measure(options.name, options.data, options.models, options.epsilons, options.repeats)


if __name__ == "__main__":
    main()
