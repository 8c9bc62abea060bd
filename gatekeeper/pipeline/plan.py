"""What is fixed before any model is trained, so that no result can sway it."""

from dataclasses import dataclass

from gatekeeper.core.power import can_pass, patients_needed
from gatekeeper.core.record import CohortFacts, History
from gatekeeper.core.rules import RuleSet, planned_for
from gatekeeper.pipeline.cohort_split import describe_cohort
from gatekeeper.pipeline.recipes import shared_alpha
from gatekeeper.pipeline.run_inputs import RunInputs
from gatekeeper.release import publish


@dataclass(frozen=True)
class Plan:
    cohort: CohortFacts
    history: History
    rules: RuleSet
    alpha: float  # the error rate of each bound
    patients_needed: int | None  # set if the cohort is too small for even a safe file to pass


def plan_run(inputs: RunInputs) -> Plan:
    policy = inputs.policy
    cohort = describe_cohort(
        inputs.cohort_split, inputs.request, policy.privacy.smallest_cell.limit
    )
    alpha = shared_alpha(inputs.recipes, policy)
    rehearsed = not inputs.recipes[0].received
    too_small = cohort.holdout_rows and not can_pass(
        cohort.train_patients, cohort.holdout_patients, policy, alpha, rehearsed
    )
    return Plan(
        cohort=cohort,
        history=publish.history(inputs.site, inputs.cohort_split.table.source),
        rules=planned_for(inputs.request),
        alpha=alpha,
        patients_needed=patients_needed(policy, alpha, rehearsed) if too_small else None,
    )
