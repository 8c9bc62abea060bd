"""From a split cohort to the decided record and the approved file, both still inside `work/`."""

import secrets
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib import metadata
from platform import python_version

from gatekeeper import __version__
from gatekeeper.core.decision import decide, reached_caps
from gatekeeper.core.power import can_pass, patients_needed
from gatekeeper.core.record import Candidate, Ranking, Record, Terms
from gatekeeper.core.rules import planned_for
from gatekeeper.core.selection_rules import nearest_miss
from gatekeeper.execution.pool import open_pool
from gatekeeper.execution.tasks import Result, Task
from gatekeeper.execution.workspace import Workspace
from gatekeeper.pipeline.candidate_runner import CandidateRunner
from gatekeeper.pipeline.cohort_split import describe_cohort
from gatekeeper.pipeline.events import Event, Listener
from gatekeeper.pipeline.last_check import decide_and_write
from gatekeeper.pipeline.public_facts import with_public_facts
from gatekeeper.pipeline.recipes import expected_seconds, first_heat, shared_alpha
from gatekeeper.pipeline.rehearsals import Rehearser
from gatekeeper.pipeline.run_inputs import RunInputs
from gatekeeper.pipeline.selection import Selection
from gatekeeper.pipeline.worker_inputs import write_worker_inputs
from gatekeeper.release import publish

_LIBRARIES = (
    "adversarial-robustness-toolbox anonymeter autogluon.tabular copulas ctgan lightgbm numpy "
    "opacus opendp pandas pyhanko scikit-learn sdmetrics sdv torch weasyprint xgboost-cpu"
)


def build_record(inputs: RunInputs, work: Workspace, listener: Listener) -> Record:
    started = time.monotonic()
    request, policy, recipes = inputs.request, inputs.policy, inputs.recipes
    cell = policy.privacy.smallest_cell.limit
    cohort = describe_cohort(inputs.cohort_split, request, cell)
    history = publish.history(inputs.site, inputs.cohort_split.table.source)
    rules, alpha = planned_for(request), shared_alpha(recipes, policy)
    rehearsed = not recipes[0].received
    large_enough = can_pass(
        cohort.train_patients, cohort.holdout_patients, policy, alpha, rehearsed
    )
    real_digest = write_worker_inputs(
        work, inputs.cohort_split, request, cell, inputs.options.effort, inputs.received
    )
    template = Task(
        step="control",
        work=work.folder,
        real_digest=real_digest,
        seed=inputs.options.seed,
        alpha=alpha,
    )

    ranking = Ranking(method="full", cause="too_few_candidates", reason="Nothing was measured.")
    control = baseline = described = Result()
    with open_pool(work, inputs.options) as submit:
        runner = CandidateRunner(submit, template, listener)
        if cohort.holdout_rows and not reached_caps(policy, history):
            shape = inputs.cohort_split.train.rows.shape
            heats = [first_heat(recipe, recipes, inputs.options) for recipe in recipes]
            runner.make(sorted(heats, key=lambda recipe: -expected_seconds(recipe, *shape)))
            planted, original = runner.start("control"), runner.start("baseline")
            # A refit cannot mend an interval that is too wide.
            refits = policy.refits if large_enough else 0
            rehearser = Rehearser(runner, cohort, policy, history, alpha, listener)
            in_full = inputs.options.ranking == "full"
            in_race = {recipe.name: recipe for recipe in recipes if recipe not in heats}
            ranking = Selection(
                runner, rehearser, policy, history, rules, refits, in_full, in_race
            ).run()
            control, baseline = planted.result(), original.result()
        candidates = runner.candidates if cohort.holdout_rows else _unmeasured(inputs)
        decided = partial(
            decide,
            order=ranking.order,
            control=control.control,
            policy=policy,
            history=history,
            rules=rules,
            has_holdout=cohort.holdout_rows > 0,
            patients_needed=None
            if large_enough or not cohort.holdout_rows
            else patients_needed(policy, alpha, rehearsed),
        )
        candidates, decision, files, codebook = decide_and_write(
            inputs, work, candidates, decided, runner.table_digest
        )
        shown = decision.selected or nearest_miss(candidates, decision.assessments)
        if shown in runner.recipes:
            described = runner.start("describe", shown).result()
    for what, result in (("control", control), ("baseline", baseline), ("charts", described)):
        if result.error:
            listener(Event("audit", f"The {what} failed: {result.error}", level="warning"))
    if any(recipe.budget for recipe in recipes if recipe.name == shown):
        cohort = with_public_facts(cohort, request)
    work.keep_only(list(runner.recipes))

    created = datetime.now(UTC).replace(microsecond=0)
    return Record(
        kind="audit" if recipes[0].received else "run",
        run_id=f"{created:%Y%m%d}-{secrets.token_hex(4)}",
        inputs=inputs.digest(),
        created=created,
        expires=(created + timedelta(days=policy.valid_days)).date(),
        language=request.language,
        hospital=inputs.site.hospital,
        trial=inputs.site.trial,
        terms=Terms(**request.model_dump(include=set(Terms.model_fields))),
        request=request,
        policy=policy,
        unasked=rules.unasked,
        effort=inputs.options.effort,
        seed=inputs.options.seed,
        cohort=cohort,
        history=history,
        candidates_tried=len(candidates),
        alpha=alpha,
        baseline=baseline.measurements,
        control=control.control,
        candidates=tuple(candidates),
        ranking=ranking,
        decision=decision,
        usefulness=described.usefulness,
        usefulness_of=shown if described.usefulness else None,
        file=files[0] if files else None,
        files=files,
        codebook=codebook,
        seconds={
            "control": control.seconds,
            "baseline": baseline.seconds,
            "describe": described.seconds,
            "total": round(time.monotonic() - started, 2),
        },
        versions={"gatekeeper": __version__, "python": python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES.split()},
    )


def _unmeasured(inputs: RunInputs) -> list[Candidate]:
    """Without a holdout there is no control group, so no rule has a finding."""
    shared = {"name", "model", "title", "in_study", "notes"}
    return [Candidate(stage="audited", **r.model_dump(include=shared)) for r in inputs.recipes]
