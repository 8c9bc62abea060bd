"""The stages of a run, from a split cohort to the decided record and the approved files.

Everything here stays inside `work/`. `run.py` publishes it.
"""

import time
from functools import partial

from gatekeeper.core.decision import decide, reached_caps
from gatekeeper.core.record import Candidate, Ranking, Record
from gatekeeper.core.selection_rules import nearest_miss
from gatekeeper.execution.pool import open_pool
from gatekeeper.execution.tasks import Result, Task
from gatekeeper.execution.workspace import Workspace
from gatekeeper.pipeline.candidate_runner import CandidateRunner
from gatekeeper.pipeline.events import Event, Listener
from gatekeeper.pipeline.last_check import Approval, decide_and_write
from gatekeeper.pipeline.plan import Plan, plan_run
from gatekeeper.pipeline.recipes import expected_seconds, first_heat
from gatekeeper.pipeline.rehearsals import Rehearser
from gatekeeper.pipeline.run_inputs import RunInputs
from gatekeeper.pipeline.run_record import Evidence, assemble_record
from gatekeeper.pipeline.selection import Selection
from gatekeeper.pipeline.worker_inputs import write_worker_inputs

_UNRANKED = Ranking(method="full", cause="too_few_candidates", reason="Nothing was measured.")


def build_record(inputs: RunInputs, work: Workspace, listener: Listener) -> Record:
    started = time.monotonic()
    plan = plan_run(inputs)
    template = _hand_to_workers(inputs, plan, work)
    with open_pool(work, inputs.options) as submit:
        runner = CandidateRunner(submit, template, listener)
        evidence = _train_and_attack(inputs, plan, runner, listener)
        approval = _decide(inputs, plan, work, runner, evidence)
        shown, charts = _describe(runner, approval)
    _warn_of_failures(listener, control=evidence.control, baseline=evidence.baseline, charts=charts)
    work.keep_only(list(runner.recipes))
    seconds = time.monotonic() - started
    return assemble_record(inputs, plan, evidence, approval, shown, charts, seconds)


def _hand_to_workers(inputs: RunInputs, plan: Plan, work: Workspace) -> Task:
    """Writes the real rows where workers read them. Returns what all their tasks share."""
    cell, options = inputs.policy.privacy.smallest_cell.limit, inputs.options
    real_digest = write_worker_inputs(
        work, inputs.cohort_split, inputs.request, cell, options.effort, inputs.received
    )
    return Task(
        step="control",
        work=work.folder,
        real_digest=real_digest,
        seed=options.seed,
        alpha=plan.alpha,
    )


def _train_and_attack(
    inputs: RunInputs, plan: Plan, runner: CandidateRunner, listener: Listener
) -> Evidence:
    """Every model runs its first heat. Then those that can still win are trained on and audited."""
    policy, recipes = inputs.policy, inputs.recipes
    if not plan.cohort.holdout_rows or reached_caps(policy, plan.history):
        return Evidence(_UNRANKED, control=Result(), baseline=Result())
    shape = inputs.cohort_split.train.rows.shape
    heats = [first_heat(recipe, recipes, inputs.options) for recipe in recipes]
    # The baseline goes first, so that Anonymeter's search is compiled before any audit needs it.
    baseline, control = (
        runner.start("baseline"),
        runner.start("control", share=policy.control_share),
    )
    runner.make(sorted(heats, key=lambda recipe: -expected_seconds(recipe, *shape)))
    # A refit cannot mend an interval that is too wide.
    refits = 0 if plan.patients_needed else policy.refits
    rehearser = Rehearser(runner, plan.cohort, policy, plan.history, plan.alpha, listener)
    in_full = inputs.options.ranking == "full"
    in_race = {recipe.name: recipe for recipe in recipes if recipe not in heats}
    ranking = Selection(
        runner, rehearser, policy, plan.history, plan.rules, refits, in_full, in_race
    ).run()
    return Evidence(ranking, control.result(), baseline.result())


def _decide(
    inputs: RunInputs, plan: Plan, work: Workspace, runner: CandidateRunner, evidence: Evidence
) -> Approval:
    has_holdout = plan.cohort.holdout_rows > 0
    decided = partial(
        decide,
        order=evidence.ranking.order,
        control=evidence.control.control,
        policy=inputs.policy,
        history=plan.history,
        rules=plan.rules,
        has_holdout=has_holdout,
        patients_needed=plan.patients_needed,
    )
    candidates = runner.candidates if has_holdout else _unmeasured(inputs)
    return decide_and_write(inputs, work, candidates, decided, runner.table_digest)


def _unmeasured(inputs: RunInputs) -> list[Candidate]:
    """Without a holdout there is no control group, so no rule has a finding."""
    shared = {"name", "model", "title", "in_study", "notes"}
    return [Candidate(stage="audited", **r.model_dump(include=shared)) for r in inputs.recipes]


def _describe(runner: CandidateRunner, approval: Approval) -> tuple[str | None, Result]:
    """The candidate that the report is about, and the figures for its charts."""
    decision = approval.decision
    shown = decision.selected or nearest_miss(approval.candidates, decision.assessments)
    return shown, runner.start("describe", shown).result() if shown in runner.recipes else Result()


def _warn_of_failures(listener: Listener, **results: Result) -> None:
    for what, result in results.items():
        if result.error:
            listener(Event("audit", f"The {what} failed: {result.error}", level="warning"))
