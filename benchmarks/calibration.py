"""The gate's error rates: which planted leaks it refuses, and how small they may be.

python -m benchmarks.calibration --data DIR leaks fresh smallest disguised peers library
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks import calibration_leaks as planting
from benchmarks import harness, tables
from gatekeeper.cohort.table import Table
from gatekeeper.core.gate import judge
from gatekeeper.core.measurement import Finding
from gatekeeper.core.policy import Policy
from gatekeeper.core.rules import REHEARSED_ALARMS
from gatekeeper.evaluation.attacks.findings import audit, screen, second_look
from gatekeeper.evaluation.trial import Trial
from gatekeeper.execution.options import Options
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.pipeline.recipes import first_recipes, shared_alpha

TRAINING_ROWS = {"aids": 900, "adult": 4000, "support2": 4000, "diabetes_brfss": 4000}
CONTROLLED, PUBLIC = POLICIES = load_policy("controlled-research"), load_policy("public")
SHARES = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


@dataclass(frozen=True)
class Dealer:
    table: Table
    size: int
    scratch: Path

    def trial(self, policy: Policy, seed: int) -> planting.Population:
        """With bounds as wide as in a run of all twelve models."""
        return planting.deal(
            self.table.rows,
            self.table.schema,
            self.table.patient_keys,
            self.size,
            seed,
            scratch=self.scratch,
            smallest_cell=int(policy.privacy.smallest_cell.limit),
            alpha=shared_alpha(first_recipes(policy, Options(), None), policy),
        )


def failed_rules(trial: Trial, policy: Policy) -> list[str]:
    """The privacy rules that a file fails. As in a run, the screen comes before the audit."""

    def among(findings: Iterable[Finding]) -> list[str]:
        return [outcome.rule for outcome in judge(findings, policy) if outcome.verdict == "fail"]

    return among(screen(trial)) or among(audit(trial))


def verdicts(trial: Trial, policy: Policy) -> dict[str, str]:
    """By privacy rule. An undecided alarm gets the second look that `audit` gives it."""

    def of(findings: Iterable[Finding]) -> dict[str, str]:
        return {o.rule: o.verdict for o in judge(findings, policy) if o.kind == "privacy"}

    found = of(audit(trial))
    undecided = [rule for rule in REHEARSED_ALARMS if found[rule] == "inconclusive"]
    return found | {rule: of([second_look(trial, rule)])[rule] for rule in undecided}


def fresh(dealer: Dealer) -> dict[str, Any]:
    """How often an alarm stops fresh patients, and how often one needs a second look."""
    counts = Counter(dict.fromkeys(("passed", "second looks"), 0))
    for seed in range(20):
        trial = dealer.trial(CONTROLLED, seed).plant(planting.fresh, outside=False)
        first = {o.rule: o.verdict for o in judge(audit(trial), CONTROLLED)}
        found = verdicts(trial, CONTROLLED)
        counts["second looks"] += any(first[rule] == "inconclusive" for rule in REHEARSED_ALARMS)
        counts["passed"] += all(found[rule] == "pass" for rule in (*REHEARSED_ALARMS, "copies"))
    return {name: f"{count} of 20" for name, count in counts.items()}


def leaks(dealer: Dealer) -> dict[str, Any]:
    return {policy.name: _refusals(dealer, policy, planting.PLANTED, 5) for policy in POLICIES}


def disguised(dealer: Dealer) -> dict[str, Any]:
    return _refusals(dealer, CONTROLLED, planting.DISGUISED, 3)


def _refusals(
    dealer: Dealer, policy: Policy, kinds: dict[str, planting.Leak], seeds: int
) -> dict[str, str]:
    refused: Counter[str] = Counter()
    for seed in range(seeds):
        population = dealer.trial(policy, seed)
        refused.update(
            k for k, leak in kinds.items() if failed_rules(population.plant(leak), policy)
        )
    return {kind: f"{refused[kind]} of {seeds}" for kind in kinds}


def smallest(dealer: Dealer) -> dict[str, Any]:
    """The smallest share that the screen alone refuses in 9 of 10 seeds."""
    trials = [dealer.trial(CONTROLLED, seed) for seed in range(10)]

    def is_caught(share: float, jitter: float) -> bool:
        leak, missed = partial(planting.hidden, share=share, jitter=jitter), 0
        for population in trials:
            outcomes = judge(screen(population.plant(leak)), CONTROLLED)
            missed += all(outcome.verdict != "fail" for outcome in outcomes)
            if missed > 1:
                return False
        return True

    return {
        kind: next((share for share in SHARES if is_caught(share, jitter)), None)
        for kind, jitter in {"copied": 0, "jittered": 0.05}.items()
    }


def peers(dealer: Dealer) -> dict[str, Any]:
    from benchmarks.calibration_peers import at_defaults

    population, result = dealer.trial(CONTROLLED, 0), {}
    for kind, leak in {"fresh": planting.fresh, **planting.PLANTED}.items():
        trial = population.plant(leak)
        result[kind] = {
            "gate": " ".join(failed_rules(trial, CONTROLLED)),
            **at_defaults(trial),
        }
    return result


def library(dealer: Dealer) -> dict[str, Any]:
    """Whether Anonymeter's figures could stand in for the three rules."""
    from benchmarks.calibration_peers import beside_the_rules

    population = dealer.trial(CONTROLLED, 0)
    kinds = {"fresh": planting.fresh, "copy": planting.copied}
    return {k: beside_the_rules(population.plant(leak, outside=False)) for k, leak in kinds.items()}


def main() -> None:
    parts: dict[str, Callable[[Dealer], dict[str, Any]]] = {
        part.__name__: part for part in (leaks, fresh, smallest, disguised, peers, library)
    }
    parser = harness.arguments(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--tables", nargs="+", default=list(TRAINING_ROWS), choices=TRAINING_ROWS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        for part in options.parts:
            for name in options.tables:
                dealer = Dealer(tables.load(name, options.data), TRAINING_ROWS[name], Path(scratch))
                harness.save("calibration", f"{part}/{name}", parts[part](dealer))


if __name__ == "__main__":
    main()
