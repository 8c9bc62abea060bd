"""On rotterdam, how often each model's file breaks the relation between its two follow-up times.

    python -m benchmarks.follow_up --data DIR

Without a recurrence, the time to recurrence is the time to death or last contact.
"""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import harness
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.request import Request, Source
from gatekeeper.drafting import Choices, compose
from gatekeeper.execution.options import Options
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.pipeline.recipes import first_recipes
from gatekeeper.synthesis.synthesise import TrainingSet, synthesise


def broken(rows: pd.DataFrame) -> float:
    differ = (rows["recur"] == "0") & (rows["rtime"] != rows["dtime"])
    return round(float((differ | (rows["rtime"] > rows["dtime"])).mean()), 4)


def main() -> None:
    source = Source(
        path=str(harness.arguments(__doc__).parse_args().data / "rotterdam/rotterdam.csv")
    )
    request = compose(source, Choices(target="death")).request
    confirmed = tuple(rule.model_copy(update={"public": True}) for rule in request.rules)
    for key, rules in {"as drafted": request.rules, "confirmed as public": confirmed}.items():
        harness.save("follow_up", key, shares(request.model_copy(update={"rules": rules})))


def shares(request: Request) -> dict[str, float]:
    table = load_cohort(request)
    training = TrainingSet(
        Cohort.flat(table.schema, table.rows, np.arange(len(table.rows)), request.rules), 5
    )
    recipes = first_recipes(load_policy(request.policy), Options(effort="quick"), None)
    with threadpool_limits(1):
        made = {
            recipe.name: broken(synthesise(recipe, training, 0).cohort.records)
            for recipe in recipes
        }
    return {"real": broken(table.rows), **made}


if __name__ == "__main__":
    main()
