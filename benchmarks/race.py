"""Whether the race picks what full budgets pick, also where `boosted` cannot win.

    python -m benchmarks.race --data DIR aids support2 adult

Both runs of a pair share their fitted files, so they differ only by the race.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import harness, in_process
from gatekeeper.evaluation.metrics import SCREENING
from gatekeeper.execution.options import Options
from gatekeeper.pipeline import worker_steps
from gatekeeper.pipeline.inputs import Checked
from gatekeeper.selection.ranking import candidate_scores
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.synthesise import Synthetic, TrainingSet, synthesise

MOST_PATIENTS = 9000


def pairs(whole: Checked, place: Path) -> dict[str, Any]:
    chosen = np.random.default_rng(0).permutation(len(whole.table.rows))[:MOST_PATIENTS]
    private = whole.policy.differential_privacy.model_copy(update={"required": True})
    strict = replace(
        whole, policy=whole.policy.model_copy(update={"differential_privacy": private})
    )
    others = tuple(recipe.model for recipe in whole.recipes if recipe.model != "boosted")
    cases = {
        "all models": (whole, None),
        "without boosted": (whole, others),
        "a policy that requires privacy": (strict, ("privbayes", "dp_wgan", "pate_gan")),
    }
    made: dict[Recipe, Synthetic] = {}

    def once(recipe: Recipe, training: TrainingSet, seed: int) -> Synthetic:
        if recipe not in made:
            made[recipe] = synthesise(recipe, training, seed)
        return made[recipe]

    result, work = {}, None
    with patch.object(worker_steps, "synthesise", once):
        for case, (checked, models) in cases.items():
            picks = []
            for full in (False, True):
                options = Options(models=models, full_budgets=full)
                record, work = in_process.decide(checked, chosen, place, options, work=work)
                scores = candidate_scores(record.candidates, (), checked.policy.ranking, SCREENING)
                picks.append((name := record.decision.selected, round(scores.get(name, 0), 4)))
            result[case] = dict(zip(("race", "full budgets"), picks, strict=True))
    return result


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("tables", nargs="+")
    options = parser.parse_args()
    with harness.workshop(options.keep) as place, threadpool_limits(1):
        for name in options.tables:
            whole = in_process.checked(name, options.data, Path(place))
            harness.save("race", name, pairs(whole, Path(place)))


if __name__ == "__main__":
    main()
