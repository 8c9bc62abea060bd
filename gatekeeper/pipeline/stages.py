"""The stages of a run, from a split cohort to the decided record and the approved files.

Everything here stays inside `work/`. `run.py` publishes it.
"""

import time
from dataclasses import replace

from gatekeeper.core.decision import decide, reached_caps
from gatekeeper.core.record import Candidate, Control, Ranking, Record
from gatekeeper.execution.pool import open_pool
from gatekeeper.execution.tasks import Result, Task
from gatekeeper.execution.workspace import Workspace
from gatekeeper.pipeline.candidate_runner import CandidateRunner
from gatekeeper.pipeline.events import Event, Listener
from gatekeeper.pipeline.last_check import Approved, write_and_check
from gatekeeper.pipeline.plan import Plan, plan_run
from gatekeeper.pipeline.recipes import expected_seconds, first_heat
from gatekeeper.pipeline.rehearsals import Rehearser
from gatekeeper.pipeline.run_inputs import RunInputs
from gatekeeper.pipeline.run_record import Conclusion, Evidence, assemble_record
from gatekeeper.pipeline.selection import Selection
from gatekeeper.pipeline.worker_inputs import write_worker_inputs
from gatekeeper.selection.next_step import nearest_miss

_UNRANKED = Ranking(method="full", cause="too_few_candidates", reason="Nothing was measured.")


def build_record(inputs: RunInputs, work: Workspace, listener: Listener) -> Record:
    started = time.monotonic()
    plan = plan_run(inputs)
    template = _hand_to_workers(inputs, plan, work)
    with open_pool(work, inputs.options) as submit:
        runner = CandidateRunner(submit, template, listener)
        if plan.cohort.holdout_rows and not reached_caps(inputs.policy, plan.history):
            control, baseline = _train(inputs, runner)
            conclusion = _select(inputs, plan, work, runner, control.control, listener)
        else:
            control, baseline, conclusion = Result(), Result(), _refuse_untried(inputs, plan)
        shown, charts = _describe(runner, conclusion)
    _warn_of_failures(listener, control=control, baseline=baseline, charts=charts)
    work.keep_only(list(runner.recipes))
    evidence = Evidence(control, baseline, shown, charts)
    return assemble_record(inputs, plan, conclusion, evidence, time.monotonic() - started)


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


def _train(inputs: RunInputs, runner: CandidateRunner) -> tuple[Result, Result]:
    """Every model runs its first heat. Returns the results of the control and the baseline."""
    recipes, shape = inputs.recipes, inputs.cohort_split.train.rows.shape
    # The baseline goes first, so that Anonymeter's search is compiled before any audit needs it.
    baseline = runner.start("baseline")
    control = runner.start("control", share=inputs.policy.control_share)
    heats = [first_heat(recipe, recipes, inputs.options) for recipe in recipes]
    runner.make(sorted(heats, key=lambda recipe: -expected_seconds(recipe, *shape)))
    return control.result(), baseline.result()


def _select(
    inputs: RunInputs,
    plan: Plan,
    work: Workspace,
    runner: CandidateRunner,
    control: Control | None,
    listener: Listener,
) -> Conclusion:
    """Those that can still win are trained on and attacked, until one's files pass or none can."""
    policy = inputs.policy
    selection = Selection(
        runner,
        Rehearser(runner, plan.cohort, policy, plan.history, plan.alpha, listener),
        policy,
        plan.history,
        plan.rules,
        refits=0 if plan.patients_needed else policy.refits,  # no refit narrows an interval
        measure_all=inputs.options.ranking == "full",
        in_race={r.name: r for r in inputs.recipes if r != runner.recipes[r.name]},
    )
    while True:
        conclusion = _decide(inputs, plan, selection.run(), runner.candidates, control)
        chosen = next(
            (c for c in conclusion.candidates if c.name == conclusion.decision.selected), None
        )
        if chosen is None:
            return conclusion
        checked = write_and_check(inputs, work, chosen, runner.table_digest(chosen.name))
        if isinstance(checked, Approved):
            return replace(conclusion, approved=checked)
        runner.overrule(chosen.name, checked)


def _refuse_untried(inputs: RunInputs, plan: Plan) -> Conclusion:
    """At a cap no candidate is made. Without a holdout, no rule has a finding."""
    shared = {"name", "model", "title", "in_study", "notes"}
    recipes = [] if plan.cohort.holdout_rows else inputs.recipes
    unmeasured = [Candidate(stage="audited", **r.model_dump(include=shared)) for r in recipes]
    return _decide(inputs, plan, _UNRANKED, unmeasured, None)


def _decide(
    inputs: RunInputs,
    plan: Plan,
    ranking: Ranking,
    candidates: list[Candidate],
    control: Control | None,
) -> Conclusion:
    decision = decide(
        candidates,
        ranking.order,
        control,
        inputs.policy,
        plan.history,
        rules=plan.rules,
        has_holdout=plan.cohort.holdout_rows > 0,
        patients_needed=plan.patients_needed,
    )
    return Conclusion(candidates, ranking, decision)


def _describe(runner: CandidateRunner, conclusion: Conclusion) -> tuple[str | None, Result]:
    """The candidate that the report is about, and the figures for its charts."""
    decision = conclusion.decision
    shown = decision.selected or nearest_miss(conclusion.candidates, decision.assessments)
    return shown, runner.start("describe", shown).result() if shown in runner.recipes else Result()


def _warn_of_failures(listener: Listener, **results: Result) -> None:
    for what, result in results.items():
        if result.error:
            listener(Event("audit", f"The {what} failed: {result.error}", level="warning"))
