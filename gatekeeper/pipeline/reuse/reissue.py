"""An approved file once more, with a record for this request. Nothing is trained."""

import time
from dataclasses import replace

from gatekeeper.cohort.storing import write_cohort
from gatekeeper.core import pooling
from gatekeeper.core.decision import decide
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import Candidate, History, Ranking, Record
from gatekeeper.core.reuse import Reuse
from gatekeeper.core.rules import rule_named
from gatekeeper.core.usefulness import Usefulness
from gatekeeper.execution.pool import open_pool
from gatekeeper.execution.workspace import Workspace
from gatekeeper.pipeline.inputs import Inputs
from gatekeeper.pipeline.plan import plan_run
from gatekeeper.pipeline.record import Conclusion, assemble_record
from gatekeeper.pipeline.reuse.choice import Reusing
from gatekeeper.pipeline.reuse.earlier_file import EarlierFile, Unfit
from gatekeeper.pipeline.steps import Attack, Context, OnCandidate
from gatekeeper.pipeline.stored_split import store_split
from gatekeeper.synthesis.recipe import Recipe

_BY_ROLE = ("linkability", "inference")  # the rules whose attacks depend on the columns' roles


class Retested(Frozen):
    findings: tuple[Finding, ...] = ()
    usefulness: Usefulness


class Retest(OnCandidate[Retested]):
    """The declared analyses and, with `floors`, all that says how useful the file is."""

    floors: bool
    whole_cohort: bool  # the file's rows were chosen for all the patients

    def run(self) -> Retested:
        answering = self.trial.against_everyone() if self.whole_cohort else self.trial
        if not self.floors:
            from gatekeeper.evaluation.metrics.agreement import analysis_results
            from gatekeeper.evaluation.weighting import against_bounded

            results = analysis_results(against_bounded(answering))
            return Retested(usefulness=Usefulness(analyses=results))
        from gatekeeper.evaluation.metrics.floors import floor_findings
        from gatekeeper.evaluation.metrics.usefulness import describe

        usefulness = describe(self.trial, answering)
        return Retested(findings=floor_findings(self.trial, answering), usefulness=usefulness)


def reissue(inputs: Inputs, chosen: Reusing, work: Workspace) -> Record:
    """Judge the file by this request's policy. Raises Unfit if what is measured anew fails."""
    started, file, earlier = time.monotonic(), chosen.file, chosen.file.record
    plan = plan_run(inputs)
    findings, usefulness = _evidence(file, work)
    figures = _new_figures(chosen, usefulness)
    reuse = chosen.reuse.model_copy(update={"retested": not file.answers_alike, "figures": figures})
    charge = pooling.auc_of_figures(figures, reuse.members)
    bound = pooling.pooled_auc([chosen.bound, charge]) if figures else chosen.bound
    made = for_whole_file(_with_findings(file, findings), reuse, bound)
    decision = decide(
        [made], [made.name], earlier.control, inputs.policy, History(), rules=plan.rules
    )
    if not decision.selected:
        missed = [o.rule for o in decision.assessments[made.name].outcomes if o.verdict != "pass"]
        raise Unfit(f"for this request it does not pass ({', '.join(missed) or 'control'})")
    conclusion = Conclusion(
        candidates=[made],
        ranking=Ranking(method=earlier.ranking.method, order=(made.name,)),
        decision=decision,
        approved=file.write(work),
        control=earlier.control,
        baseline=earlier.baseline if file.is_whole else (),
        shown=made.name,
        usefulness=usefulness,
        seconds={"total": round(time.monotonic() - started, 2)},
    )
    cohort = plan.cohort
    if file.answers_alike:  # the figures are of the patients whom the earlier run had
        today = {name: getattr(cohort, name) for name in ("opted_out", "columns", "fingerprint")}
        cohort = earlier.cohort.model_copy(update=today)
    plan = replace(plan, cohort=cohort, alpha=earlier.alpha, reuse=reuse)
    kept = {name: getattr(earlier, name) for name in ("effort", "seed", "candidates_tried")}
    return assemble_record(inputs, plan, conclusion).model_copy(update=kept)


def for_whole_file(made: Candidate, reuse: Reuse, bound: float) -> Candidate:
    """Let each privacy rule show the worst part, and membership the pooled `bound`."""

    def worst(own: Finding) -> Finding:
        rule = rule_named(own.rule)
        if rule.kind != "privacy":
            return own
        others = (f for part in reuse.parts for f in part.findings if f.rule == own.rule)
        if rule.name == "membership":  # `own` may already hold an earlier bound
            found = max(others, key=lambda f: f.upper or 1)
            return found.model_copy(update={"upper": max(bound, found.upper or 1)})
        alarm = rule.test == "tripwire"
        found = max([own, *others], key=lambda f: (f.value if alarm else f.upper) or 0)
        return found.model_copy(update={"detection_limit": own.detection_limit})

    return made.model_copy(update={"findings": tuple(map(worst, made.findings))})


def _evidence(file: EarlierFile, work: Workspace) -> tuple[list[Finding], Usefulness]:
    """Measure only what the earlier run's evidence does not answer."""
    inputs, made, usefulness = file.inputs, file.candidate, file.record.usefulness or Usefulness()
    if not inputs.request.analyses:
        usefulness = usefulness.model_copy(update={"analyses": ()})
    same_analyses = inputs.request.analyses in ((), file.request.analyses)
    if file.answers_alike and same_analyses and not file.has_new_roles:
        return [], usefulness
    digest, seed, alpha = store_split(inputs, work), inputs.options.seed, file.record.alpha
    context = Context(folder=work.folder, real_digest=digest, seed=seed, alpha=alpha)
    recipe = Recipe(name=made.name, model=made.model, title=made.title, budget=made.budget)
    digest = write_cohort(file.cohort, work.candidate(made.name))
    retest = Retest(
        context=context,
        recipe=recipe,
        digest=digest,
        floors=not file.answers_alike,
        whole_cohort=bool(made.final),
    )
    with open_pool(work, inputs.options) as pool:
        retested, findings = pool.start(retest).result(), []
        if file.has_new_roles:
            attacked = pool.start(Attack(context=context, recipe=recipe, digest=digest)).result()
            if attacked.value is None:
                raise Unfit(f"it could not be attacked anew ({attacked.error})")
            findings += [found for found in attacked.value.findings if found.rule in _BY_ROLE]
    if retested.value is None:
        raise Unfit(f"it could not be measured anew ({retested.error})")
    measured = retested.value.usefulness
    if file.answers_alike:
        measured = usefulness.model_copy(update={"analyses": measured.analyses})
    return [*findings, *retested.value.findings], measured


def _with_findings(file: EarlierFile, findings: list[Finding]) -> Candidate:
    """Fewer columns tell no more than all did, so the privacy findings stand. Metrics do not."""
    made, anew = file.candidate, {finding.rule for finding in findings}
    rehearsal = made.rehearsal and made.rehearsal.model_copy(
        update={
            "rules": tuple(rule for rule in made.rehearsal.rules if rule not in anew),
            "own": tuple(found for found in made.rehearsal.own if found.rule not in anew),
        }
    )
    return made.model_copy(
        update={
            "findings": (*(found for found in made.findings if found.rule not in anew), *findings),
            "measurements": made.measurements if file.answers_alike else (),
            "rehearsal": rehearsal,
        }
    )


def _new_figures(chosen: Reusing, usefulness: Usefulness) -> int:
    """Count the real estimates that no report has printed. On other records they are others."""
    reuse, then = chosen.reuse, (chosen.file.record.usefulness or Usefulness()).analyses
    printed: set[str] = set()
    if not (reuse.departed or reuse.opted_out or any(part.changed for part in reuse.parts)):
        if len(reuse.parts) == 1:  # an extension's are of its newcomers
            printed.update(result.key for result in then)
        for run in chosen.file.inputs.known.runs.values():
            if run.facts.builds_on == chosen.builds_on and run.counts_as_release:
                printed.update(run.facts.analyses)
    new = (found for found in usefulness.analyses if found not in then)
    return sum(len(found.contrasts) for found in new if found.key not in printed)
