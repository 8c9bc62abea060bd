"""Whether the signed bound on membership holds, and what small cohorts get.

    python -m benchmarks.rehearsals --data DIR attacker support2 adult diabetes_brfss
    python -m benchmarks.rehearsals --data DIR fresh aids
    python -m benchmarks.rehearsals coverage

attacker: the bound beside an outside attacker, whose non-members and references the run never saw.
fresh: how often other real patients, standing in for a perfect generator, pass every rule.
coverage: the interval's error rates, by simulation.

The workers run in this process.
"""

from collections import Counter
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import harness, in_process
from benchmarks.in_process import Population
from benchmarks.outside_attacker import Attacker
from benchmarks.rehearsal_coverage import coverage
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.record import Record
from gatekeeper.execution.options import Options
from gatekeeper.formats.store import read_table
from gatekeeper.pipeline import plan
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.pipeline.recipes import first_recipes
from gatekeeper.selection.next_step import nearest_miss
from gatekeeper.synthesis import synthesise as synthesis
from gatekeeper.synthesis.models.job import Job
from gatekeeper.synthesis.synthesise import TrainingSet, synthesise

PATIENTS, TRAINING, REFERENCES = 2500, 2000, 6


def attacker(whole: Population) -> dict[str, Any]:
    """Without refits, so that each file is attacked at the size that was asked for."""
    table, rng = whole.table, np.random.default_rng(0)
    boosted = Options(models=("boosted",), effort="quick", policy=whole.policy(refits=0))
    cohort, others, own = np.split(rng.permutation(len(table.rows)), [PATIENTS, 2 * PATIENTS])

    def run(
        rows: int, seed: int, site: Path | None = None
    ) -> tuple[Record, str, pd.DataFrame, Attacker]:
        options = boosted.model_copy(update={"seed": seed})
        record, work = whole.run(cohort, options, rows, site)
        decision = record.decision
        name = decision.selected or nearest_miss(record.candidates, decision.assessments)
        assert name
        file, train = (
            read_table(path, table.schema)[table.schema.names]
            for path in (work.candidate(name), work.folder / "train.parquet")
        )
        return record, name, file, Attacker(train, table.rows.iloc[others])

    def references(rows: int) -> list[pd.DataFrame]:
        """Made as the report says that the file was, from the attacker's own records."""
        (recipe,) = first_recipes(load_policy(whole.request.policy), boosted, rows)
        made = []
        for seed in range(REFERENCES):
            real = table.rows.iloc[rng.choice(own, TRAINING, replace=False)].reset_index(drop=True)
            training = TrainingSet(
                Cohort.flat(table.schema, real, np.arange(TRAINING), whole.request.rules), 5
            )
            made.append(synthesise(recipe, training, seed).cohort.records)
        return made

    usual: dict[int, np.ndarray] = {}

    def attacked(
        record: Record, name: str, files: list[pd.DataFrame], attack: Attacker
    ) -> dict[str, Any]:
        candidate = record.candidate(name)
        if (rows := len(files[-1])) not in usual:
            usual[rows] = np.mean([attack.likelihood(file) for file in references(rows)], axis=0)
        found = next(finding for finding in candidate.findings if finding.rule == "membership")
        return {
            "verdict": record.decision.assessments[name].verdict,
            "estimate": round(found.value or 0, 3),
            "upper": round(found.upper or 0, 3),
            "outside_attacker": round(attack.auc(files, usual[rows]), 3),
        }

    result, files, site = {}, [], whole.site()
    for number in range(3):
        record, name, file, attack = run(TRAINING, number, site)
        files.append(file)
        result[f"release {number + 1}"] = attacked(record, name, files, attack)
        if not record.decision.selected:  # a refused file never joins the attacker's
            break
    record, name, file, attack = run(10 * TRAINING, 0)
    return result | {"ten times the rows": attacked(record, name, [file], attack)}


def fresh(whole: Population, patients: int, seeds: int) -> dict[str, int]:
    outcomes: Counter[str] = Counter()
    for seed in range(seeds):
        order = np.random.default_rng([patients, seed]).permutation(len(whole.table.rows))
        rest = whole.table.rows.iloc[order[patients:]]

        def generate(job: Job, rest: pd.DataFrame = rest) -> pd.DataFrame:
            return rest.sample(job.rows, random_state=job.seed)

        options = Options(models=in_process.made_up("fresh", generate), seed=seed)
        # Real rows are already in the form that a model's are turned back into.
        with (
            patch.object(synthesis, "generate_recoded", lambda generate, job, _: generate(job)),
            patch.object(plan, "figures_afforded", lambda *_: 0),  # there are no spare patients
        ):
            decision = whole.run(order[:patients], options)[0].decision
        found = decision.assessments["fresh"]
        missed = [f"{o.rule} {o.verdict}" for o in found.outcomes if o.verdict != "pass"]
        reasons = [*decision.obstacles, *missed] or [found.verdict]
        outcomes.update(["passed"] if decision.selected else reasons)
    return {"seeds": seeds, **outcomes}


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("part", choices=["attacker", "fresh", "coverage"])
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--patients", type=int, nargs="+", default=[300, 700, 2000])
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    with harness.workshop(options.keep) as place, threadpool_limits(1):
        if options.part == "coverage":
            for patients, rounds in ((300, 8), (2000, 1)):
                harness.save("rehearsals", f"coverage/{patients}", coverage(patients, rounds, 300))
        for name in options.tables:
            whole = Population.of(name, options.data, Path(place))
            if options.part == "attacker":
                harness.save("rehearsals", f"attacker/{name}", attacker(whole))
                continue
            for patients in options.patients:
                found = fresh(whole, patients, options.seeds)
                harness.save("rehearsals", f"fresh/{name}/{patients}", found)


if __name__ == "__main__":
    main()
