"""The main job and the audit of an outside file, from top to bottom.

read → split → plan → train → select → choose rows for the whole cohort → write and check the files
→ record → seal and publish

Where an approved file can serve, `reuse` skips the training, or confines it to the newcomers.
Until the last stage, everything stays inside `work/`.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gatekeeper.core.decision import decide, reached_caps
from gatekeeper.core.errors import GatekeeperError, InputError, explain
from gatekeeper.core.record import Candidate, Control, Ranking, Record
from gatekeeper.core.usefulness import Usefulness
from gatekeeper.execution.options import Options
from gatekeeper.execution.pool import open_pool
from gatekeeper.execution.step import Result
from gatekeeper.execution.workspace import Workspace, read_if_whole
from gatekeeper.files import lock, sha256_of, write_atomically
from gatekeeper.pipeline import repeats
from gatekeeper.pipeline.candidates import CandidateRunner
from gatekeeper.pipeline.events import Event, Listener, ignore
from gatekeeper.pipeline.inputs import Inputs, inputs_to_audit, inputs_to_generate
from gatekeeper.pipeline.last_check import Approved, write_and_check
from gatekeeper.pipeline.plan import Plan, plan_run
from gatekeeper.pipeline.recipes import expected_seconds, first_round
from gatekeeper.pipeline.record import Conclusion, assemble_record
from gatekeeper.pipeline.rehearsals import Rehearser
from gatekeeper.pipeline.reuse.choice import NewFile, Reusing, choose
from gatekeeper.pipeline.reuse.earlier_file import Unfit
from gatekeeper.pipeline.reuse.earlier_releases import store_earlier_files
from gatekeeper.pipeline.reuse.extension import Deferred, defer, extended, newcomers_only
from gatekeeper.pipeline.reuse.reissue import reissue
from gatekeeper.pipeline.selection import Selection
from gatekeeper.pipeline.steps import Baseline, Context, PlantLeak
from gatekeeper.pipeline.stored_split import store_split
from gatekeeper.release import copies, publish
from gatekeeper.selection.next_step import nearest_miss
from gatekeeper.site import mail

_UNRANKED = Ranking(method="full", cause="too_few_candidates", reason="Nothing was measured.")


@dataclass(frozen=True)
class Run:
    """A finished run. A refusal is one too: it has a report and no file."""

    folder: Path
    status: publish.State
    record: Record
    unchanged: bool = False  # the same inputs had been run before, so nothing was done

    @property
    def report(self) -> Path:
        """The signed dossier."""
        return self.folder / "audit" / "report.pdf"

    @property
    def file(self) -> Path | None:
        """The approved file, once it has been released."""
        released = self.status == "released" and self.record.file
        return self.folder / "release" / released.name if released else None


def run(
    request: Path | str,
    out: Path | str,
    site: Path | str,
    options: Options | None = None,
    listener: Listener = ignore,
) -> Run | Deferred:
    """Train, attack and rank candidates, and publish the decision in `out`. Resumes if it can."""
    listener(Event("read", "Reading the request and its data"))
    read = partial(inputs_to_generate, Path(request), Path(site), options or Options())
    return announced(lambda: conclude(read(), Path(out), listener), request, site, listener)


def audit(
    request: Path | str,
    synthetic: Path | str,
    holdout: Path | str | None,
    out: Path | str,
    site: Path | str,
    options: Options | None = None,
    listener: Listener = ignore,
) -> Run:
    """Judge a file that was made elsewhere from the request's data."""
    listener(Event("read", "Reading the request, its data and the file"))
    held = Path(holdout) if holdout else None
    read = partial(
        inputs_to_audit, Path(request), Path(synthetic), held, Path(site), options or Options()
    )
    result = announced(lambda: conclude(read(), Path(out), listener), request, site, listener)
    assert isinstance(result, Run)
    return result


def announced(
    job: Callable[[], Run | Deferred], request: Path | str, site: Path | str, listener: Listener
) -> Run | Deferred:
    """Do the job, and mail those whom its end concerns."""

    def announce(end: tuple[Path, Record] | GatekeeperError | None) -> None:
        for problem in mail.announce(Path(site), Path(request), end):
            listener(Event("report", str(problem), level="warning"))

    try:
        result = job()
    except Exception as error:
        announce(explain(error))
        raise
    announce((result.folder, result.record) if result.record else None)
    return result


def conclude(inputs: Inputs, folder: Path, listener: Listener) -> Run | Deferred:
    """Decide and publish, unless the folder already holds the answer for these inputs."""
    for warning in inputs.extract.warnings:
        listener(Event("read", str(warning), level="warning"))
    folder.mkdir(parents=True, exist_ok=True)
    work, digest = Workspace.of(folder), inputs.digest
    with lock(folder):
        status, record = publish.state(folder), publish.read_record(folder)
        if (
            status
            and status != "rejected"
            and record
            and repeats.still_stands(record, digest, inputs.site, inputs.options)
        ):
            result = Run(folder, status, record, unchanged=True)
        elif status in (None, "refused"):  # a new attempt moves a refusal's dossier aside
            work.create()
            decided = _decided_record(work, digest) or _decide(inputs, work, listener)
            if isinstance(decided, Deferred):
                work.remove()
                if not any(folder.iterdir()):
                    folder.rmdir()
                return replace(decided, folder=folder)
            _publish(inputs, folder, decided, listener)
            result = Run(folder, decided.decision.status, decided)
        else:
            what = "a run that was rejected" if status == "rejected" else "an approved file"
            raise InputError(
                f"{folder} already holds {what}, which is never overwritten.",
                "Name a new folder with --out.",
            )
        if not inputs.options.keep_work:
            work.remove()
    return result


def _decide(inputs: Inputs, work: Workspace, listener: Listener) -> Record | Deferred:
    chosen, record = choose(inputs), None
    if isinstance(chosen, Reusing):
        if chosen.run.status == "released":
            copies.secure(inputs.site, chosen.run, chosen.file.copy)
        if chosen.patients_needed is not None:
            return defer(inputs, chosen, work.folder.parent)
        listener(Event("read", f"This run is the {chosen.basis} of the run {chosen.builds_on}"))
        if chosen.basis == "extension":
            newcomers = newcomers_only(inputs, chosen)
            record = extended(newcomers, chosen, *_make(newcomers, work, listener), work)
        else:
            try:
                record = reissue(inputs, chosen, work)
            except Unfit as reason:
                chosen = NewFile.since(chosen.run, reason)
    if isinstance(chosen, NewFile) and chosen.why:
        listener(Event("read", chosen.why, level="warning"))
    record = record or assemble_record(inputs, *_make(inputs, work, listener))
    # From here on a resumed run publishes this very record, which the ledger may already know.
    write_atomically(work.record, record.model_dump_json().encode())
    return record


def _make(inputs: Inputs, work: Workspace, listener: Listener) -> tuple[Plan, Conclusion]:
    plan = plan_run(inputs)
    if plan.cohort.holdout_rows and not reached_caps(inputs.policy, plan.history):
        conclusion = _try_candidates(inputs, plan, work, listener)
    else:
        conclusion = _refuse_untried(inputs, plan)
    work.keep_only([candidate.name for candidate in conclusion.candidates])
    return plan, conclusion


def _try_candidates(inputs: Inputs, plan: Plan, work: Workspace, listener: Listener) -> Conclusion:
    started, options, policy = time.monotonic(), inputs.options, inputs.policy
    digest = store_split(inputs, work)
    context = Context(folder=work.folder, real_digest=digest, seed=options.seed, alpha=plan.alpha)
    with open_pool(work, options) as pool:
        control = pool.start(PlantLeak(context=context, share=policy.control_share))
        runner = CandidateRunner(pool, context, listener)
        members = inputs.members.cohort
        shape = plan.cohort.train_rows, len(members.schema.columns)
        first = [first_round(recipe, plan.recipes, options, members) for recipe in plan.recipes]
        runner.make(sorted(first, key=lambda recipe: -expected_seconds(recipe, *shape)))
        conclusion = _select(inputs, plan, runner, control.result().value)
        decision = conclusion.decision
        shown = decision.selected or nearest_miss(conclusion.candidates, decision.assessments)
        if shown is None:
            raise _every_model_failed(conclusion.candidates)
        baseline, charts = _describe(runner, shown)
        if options.keep_work:
            runner.show_released_rows(shown)
        results: dict[str, Result[Any]] = {
            "control": control.result(),
            "baseline": baseline,
            "charts": charts,
        }
    for what, result in results.items():
        if result.error:
            listener(Event("audit", f"The {what} failed: {result.error}", level="warning"))
    seconds = {what: result.seconds for what, result in results.items()}
    return replace(
        conclusion,
        baseline=baseline.value or (),
        shown=shown,
        usefulness=charts.value,
        seconds=seconds | {"total": round(time.monotonic() - started, 2)},
    )


def _select(
    inputs: Inputs, plan: Plan, runner: CandidateRunner, control: Control | None
) -> Conclusion:
    """Train on and attack those that can still win, until one's written files pass or none can."""
    policy = inputs.policy
    earlier = tuple(store_earlier_files(inputs, plan.history, runner.pool.work))
    selection = Selection(
        runner,
        Rehearser(
            runner,
            plan.cohort,
            policy,
            plan.history,
            plan.alpha,
            runner.listener,
            plan.printed,
            earlier,
            inputs.released_lift,
            inputs.borrowed,
        ),
        policy,
        plan.history,
        plan.rules,
        refits=0 if plan.too_small else policy.refits,  # no refit narrows an interval
        measure_all=inputs.options.ranking == "full",
        in_race={r.name: r for r in plan.recipes if r != runner.recipes[r.name]},
    )
    while True:
        conclusion = _judge(inputs, plan, selection.run(), runner.candidates, control)
        if (name := conclusion.decision.selected) is None:
            return conclusion
        if runner.choose_for_all(name, policy):
            continue  # those rows may have sounded an alarm
        _describe(runner, name)  # the workers' last task, since writing needs their memory
        runner.pool.clear()
        chosen = runner.candidate(name)
        checked = write_and_check(inputs, runner.pool.work, chosen, *runner.rows_to_release(name))
        if isinstance(checked, Approved):
            return replace(conclusion, approved=checked)
        runner.overrule(name, checked)


def _describe(runner: CandidateRunner, name: str) -> tuple[Result[Any], Result[Usefulness]]:
    """Return the real rows' own metrics, and the candidate's figures for the report."""
    baseline = runner.pool.start(Baseline(context=runner.context))
    charts = runner.describe(name)
    return baseline.result(), charts


def _refuse_untried(inputs: Inputs, plan: Plan) -> Conclusion:
    """At a cap no candidate is made. Without a holdout, no rule has a finding."""
    shared = {"name", "model", "title", "in_study", "notes"}
    recipes = [] if plan.cohort.holdout_rows else inputs.recipes
    unmeasured = [Candidate(stage="audited", **r.model_dump(include=shared)) for r in recipes]
    return _judge(inputs, plan, _UNRANKED, unmeasured, None)


def _judge(
    inputs: Inputs,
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
    return Conclusion(candidates, ranking, decision, control=control)


def _every_model_failed(candidates: list[Candidate]) -> GatekeeperError:
    """That is a fault, and says nothing about the cohort. So it is not sealed as a refusal."""
    errors = " ".join(f"{c.name}: {str(c.error).rstrip('.')}." for c in candidates)
    return GatekeeperError(
        f"Every model failed, so nothing was decided. {errors}",
        "If a limit is named, raise it and run the same command again: it resumes. Otherwise "
        "please report these lines; they hold no patient data. `gatekeeper purge` clears work/.",
    )


def _decided_record(work: Workspace, digest: str) -> Record | None:
    record = read_if_whole(work.record, Record)
    if record is None or record.inputs != digest:
        return None
    files = {work.folder / file.name: file.sha256 for file in record.data_files}
    return record if all(p.is_file() and sha256_of(p) == d for p, d in files.items()) else None


def _publish(inputs: Inputs, folder: Path, record: Record, listener: Listener) -> None:
    work = Workspace.of(folder)
    file = work.folder / record.file.name if record.file else None
    digest = repeats.ledger_digest(record, inputs.digest, inputs.options)
    listener(Event("report", "Writing and sealing the report", 0, 1))
    try:
        publish.publish(folder, record, file, inputs.site, inputs.known, digest)
    except InputError:
        work.record.unlink()  # the site has changed under it, so the next attempt decides anew
        raise
    work.record.unlink()
    listener(Event("report", "Report sealed", 1, 1))
