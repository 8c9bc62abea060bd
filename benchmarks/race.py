"""Whether the race picks what full budgets pick, also where `boosted` cannot win.

    python -m benchmarks.race --data DIR aids support2 adult

Both runs of a pair share their fitted files, so they differ only by the race. The workers run in
this process.
"""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import harness
from benchmarks.in_process import Population
from gatekeeper.evaluation.metrics import SCREENING
from gatekeeper.execution.options import Options
from gatekeeper.pipeline import steps
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.selection.ranking import candidate_scores
from gatekeeper.synthesis.models.catalogue import CATALOGUE
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.synthesise import Synthetic, TrainingSet, synthesise

MOST_PATIENTS = 9000


def pairs(whole: Population) -> dict[str, Any]:
    chosen = np.random.default_rng(0).permutation(len(whole.table.rows))[:MOST_PATIENTS]
    policy = load_policy(whole.request.policy)
    private = policy.differential_privacy.model_dump(mode="json") | {"required": True}
    others = [name for name, model in CATALOGUE.items() if model.by_default and name != "boosted"]
    cases = {
        "all models": (None, None),
        "without boosted": (None, others),
        "a policy that requires privacy": (
            whole.policy(differential_privacy=private),
            ("privbayes", "dp_wgan", "pate_gan"),
        ),
    }
    made: dict[Recipe, Synthetic] = {}

    def once(recipe: Recipe, training: TrainingSet, seed: int) -> Synthetic:
        if recipe not in made:
            made[recipe] = synthesise(recipe, training, seed)
        return made[recipe]

    result = {}
    with patch.object(steps, "synthesise", once):
        for case, (own_policy, models) in cases.items():
            picks = []
            for full in (False, True):
                options = Options(policy=own_policy, models=models, full_budgets=full)
                record, _ = whole.run(chosen, options)
                scores = candidate_scores(record.candidates, (), policy.ranking, SCREENING)
                picks.append((name := record.decision.selected, round(scores.get(name, 0), 4)))
            result[case] = dict(zip(("race", "full budgets"), picks, strict=True))
    return result


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("tables", nargs="+")
    options = parser.parse_args()
    with harness.workshop(options.keep) as place, threadpool_limits(1):
        for name in options.tables:
            whole = Population.of(name, options.data, Path(place))
            harness.save("race", name, pairs(whole))


if __name__ == "__main__":
    main()
