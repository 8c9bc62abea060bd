"""Whether a request is served by a reissue, an extension or a new file, or has to wait."""

import os
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from gatekeeper.analyses.declaring import analysis_problems
from gatekeeper.cohort import optout
from gatekeeper.cohort import rules as clinical
from gatekeeper.cohort.cohort import joined
from gatekeeper.core import pooling
from gatekeeper.core.errors import InputError
from gatekeeper.core.gate import judge
from gatekeeper.core.power import patients_needed
from gatekeeper.core.record import Record
from gatekeeper.core.request import MAIN_TABLE, Request
from gatekeeper.core.reuse import Basis, Part, Reuse
from gatekeeper.core.rules import planned_for
from gatekeeper.evaluation.trial import Split, Trial
from gatekeeper.ledger import queries
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.store import open_ledger
from gatekeeper.pipeline.inputs import Inputs
from gatekeeper.pipeline.recipes import shared_alpha
from gatekeeper.pipeline.reuse.earlier_file import EarlierFile, Unfit, sources_of
from gatekeeper.release import copies
from gatekeeper.release.status import expiry_of
from gatekeeper.synthesis.histories import rule_breaks

_MOST_DEPARTED = 0.02  # of a file's patients. Merged and corrected records go, a subgroup is more.


@dataclass(frozen=True)
class NewFile:
    why: str | None = None  # no approved file about these patients is reused
    basis: Basis = "new"
    builds_on: None = None
    patients_needed: None = None

    @classmethod
    def since(cls, run: Run, reason: Unfit) -> "NewFile":
        return cls(f"The file of the run {run.run_id} is not reused: {reason}.")


@dataclass(frozen=True, eq=False)
class Reusing:
    run: Run
    file: EarlierFile
    reuse: Reuse
    newcomers: np.ndarray  # by patient of the extract
    bound: float  # on membership, for the worst-off patients behind the file
    # Set if the request is deferred: further newcomers, or 0 while the file awaits sign-off.
    patients_needed: int | None

    @property
    def basis(self) -> Basis:
        return self.reuse.basis

    @property
    def builds_on(self) -> str:
        return self.run.run_id


def choose(inputs: Inputs) -> NewFile | Reusing:
    """Build on the approved file that covers most of these patients and can serve. Writes nothing.

    A new file would cost the patients more. So a request waits for one that awaits sign-off, and
    InputError is raised if the file cannot be found.
    """
    if inputs.received or inputs.options.fresh:
        return NewFile()
    known = inputs.known
    made = [r for r in known.runs.values() if r.counts_as_release and r.facts.basis != "reissue"]
    covered = {run.run_id: known.read_by(run.parts).sum() for run in made}
    unfit = []
    for run in sorted(made, key=lambda run: (covered[run.run_id], run.status == "released"))[::-1]:
        if not covered[run.run_id]:
            break
        try:
            return _building_on(run, inputs)
        except Unfit as reason:
            unfit.append(NewFile.since(run, reason))
    return unfit[0] if unfit else NewFile()


def part_of(record: Record, rows: int) -> Part:
    """Return what a run found in the rows that it made."""
    assert record.decision.selected
    made = record.candidate(record.decision.selected)
    return Part(
        run_id=record.run_id,
        date=record.created.date(),
        rows=rows,
        synthetic=made.rows or rows,
        patients=record.cohort.patients,
        members=record.cohort.train_patients,
        model=made.model,
        epsilon=made.budget.epsilon if made.budget else None,
        error_factor=record.usefulness.error_factor if record.usefulness else 1,
        findings=made.findings,
    )


def _building_on(run: Run, inputs: Inputs) -> Reusing:
    """What the ledger alone can tell comes first, so that no file is asked for in vain."""
    known, policy = inputs.known, inputs.policy
    _require_standing(run, inputs)
    covered = known.read_by(run.parts)
    departed, opted_out = _no_longer_there(run, inputs, int(covered.sum()))
    sources = sources_of(inputs, _columns(run, inputs))
    changed = {part: int(known.changed_since(part).sum()) for part in run.parts}
    if sum(changed.values()) > policy.reuse.most_changed * covered.sum():
        raise Unfit(f"the records of {sum(changed.values()):,} of its patients have changed since")

    file = EarlierFile(copies.find(inputs.site, run), inputs, sources)
    earlier = file.record
    assert earlier.file
    if date.today() > earlier.expires:  # an older entry does not say when
        raise Unfit("its approval has expired")
    parts = earlier.reuse.parts if earlier.reuse else (part_of(earlier, earlier.file.rows),)
    reuse = Reuse(
        basis="reissue" if covered.all() else "extension",
        builds_on=run.run_id,
        parts=tuple(part.model_copy(update={"changed": changed[part.run_id]}) for part in parts),
        departed=departed,
        opted_out=opted_out,
    )
    _require_same_treatment(file, reuse)
    bound = _require_policy(file, reuse, covered)
    needed = _newcomers_needed(inputs, ~covered) if run.status == "released" else 0
    is_old = earlier.version < 3
    _require_readable(file, anyway=is_old or (reuse.basis == "extension" and needed is None))
    if is_old:
        _require_no_newly_known_leak(file, covered)
    return Reusing(run, file, reuse, ~covered, bound, needed)


def _require_standing(run: Run, inputs: Inputs) -> None:
    known, marks = inputs.known, run.facts.marks
    if any(known.runs[part].status == "withdrawn" for part in run.parts):
        raise Unfit("it was withdrawn")
    if date.today() > (expiry_of(run) or run.time.date() + timedelta(inputs.policy.valid_days)):
        raise Unfit("its approval has expired")
    if not (marks and marks.held_out):
        raise Unfit("it was made elsewhere, or never met the informed attacker")
    if not known.overlaps[run.run_id].sure:
        raise Unfit("it is not certain that its patients are these")


def _no_longer_there(run: Run, inputs: Inputs, present: int) -> tuple[int, int]:
    """Count the file's patients who have left the cohort, and those who have opted out."""
    known, site = inputs.known, inputs.site
    gone = max(sum(known.runs[part].patients_read for part in run.parts) - present, 0)
    opted_out = 0
    if lines := optout.read_opt_outs(inputs.request):
        with open_ledger(site.ledger_path, site.secret) as ledger:
            opted_out = len(optout.match(lines, lambda keys: queries.among(ledger, run, keys)).keys)
        # Under new pseudonyms the list cannot be searched, so whoever is gone may be on it.
        if not all(known.overlaps[part].same_ids for part in run.parts):
            opted_out = max(opted_out, gone)
    if opted_out and not inputs.policy.reuse.after_opt_out:
        raise Unfit(f"{opted_out:,} of its patients may have opted out since")
    departed = max(gone - opted_out, 0)
    if departed > _MOST_DEPARTED * (present + gone):
        raise Unfit(f"{departed:,} of its patients are not in this cohort")
    return departed, opted_out


def _columns(run: Run, inputs: Inputs) -> dict[tuple[str, str], tuple[str, str]]:
    """An entry without a snapshot knows only its main table. The others go by their names."""
    found = inputs.known.overlaps[run.run_id].columns
    if run.facts.marks and run.facts.marks.snapshot:
        return found
    children = inputs.request.tables.items()
    return found | {(name, c): (name, c) for name, child in children for c in child.columns}


def _require_same_treatment(file: EarlierFile, reuse: Reuse) -> None:
    inputs, then = file.inputs, file.request
    for name, (now, earlier) in file.specs.items():
        if now.coarsen != earlier.coarsen:
            raise Unfit(f"`{name.removeprefix(f'{MAIN_TABLE}.')}` is coarsened otherwise in it")
    file.require_ids()
    if inputs.request.output.rows not in (None, then.output.rows, file.candidate.rows):
        raise Unfit("it has another number of rows")
    models = {recipe.model for recipe in inputs.recipes}
    if inputs.options.models and any(part.model not in models for part in reuse.parts):
        raise Unfit("it was made by another model than those asked for")
    if new := [a for a in inputs.request.analyses if a.required and a not in then.analyses]:
        raise Unfit(
            f"it was not made to give the estimates of `{new[0]}`. With `required: false` it "
            "would go out with the real estimates beside its own"
        )
    if reuse.basis == "extension" and file.has_new_roles:
        raise Unfit("it was attacked with other quasi-identifiers or sensitive columns")


def _require_policy(file: EarlierFile, reuse: Reuse, covered: np.ndarray) -> float:
    """Return the bound on membership, over all releases of the file's patients."""
    policy, then, made = file.inputs.policy, file.record.policy, file.candidate
    history, dp = file.inputs.known.history(covered), policy.differential_privacy
    bound = pooling.bound_behind(history, [part.membership.upper or 1 for part in reuse.parts])
    broken = {
        "membership": bound > policy.privacy.membership.limit,
        "smallest_cell": then.privacy.smallest_cell.limit < policy.privacy.smallest_cell.limit,
        "control_share": then.control_share > policy.control_share,
        "differential_privacy": dp.required and made.budget and made.budget.delta > dp.delta,
        "caps.epsilon": policy.caps.epsilon and history.epsilon > policy.caps.epsilon,
    }
    missed = reuse.misses(policy, planned_for(file.inputs.request))
    if missed := sorted({*missed, *(name for name, is_so in broken.items() if is_so)}):
        raise Unfit(f"it does not meet the policy {policy.name} ({', '.join(missed)})")
    return bound


def _require_readable(file: EarlierFile, anyway: bool) -> None:
    """Read the file only if it is to be learnt from, measured, respelt or held to new rules."""
    now, then = file.inputs.request, file.request
    same_rules = _rules(now) == _rules(then)
    asked_alike = (now.output, now.analyses or then.analyses) == (then.output, then.analyses)
    asked_alike &= (now.omop and now.omop.version) == (then.omop and then.omop.version)
    if same_rules and asked_alike and file.answers_alike and not (anyway or file.has_new_roles):
        return
    if now.omop or then.omop:
        raise Unfit("an OMOP CDM can only go out again as it is")
    try:
        cohort = file.cohort
    except InputError as error:
        raise Unfit(f"it does not fit this request ({error.problems[0].cause})") from None
    rules = [rule for rule in cohort.tables[0].rules if rule.public or not file.candidate.budget]
    if not same_rules and (
        clinical.violations(cohort.records, cohort.schema, rules) or rule_breaks(cohort)
    ):
        raise Unfit("some of its rows break a rule of this request")


def _rules(request: Request) -> list[object]:
    settings = {"rules", "history_rules", "constant", "after", "until"}
    return [table.model_dump(include=settings) for table in (request, *request.tables.values())]


def _require_no_newly_known_leak(file: EarlierFile, covered: np.ndarray) -> None:
    """One holdout cannot narrow the signed bound on membership, so only a proven leak counts."""
    from gatekeeper.evaluation.attacks.findings import since_version_2

    inputs, held = file.inputs, file.inputs.known.held_out
    members, others = (inputs.extract.of(covered & side).cohort for side in (~held, held))
    real = joined([members, others])
    split = Split(
        cohort=real,
        held_out=np.arange(real.patient_count) >= members.patient_count,
        schema=real.schema,
        smallest_cell=inputs.smallest_cell,
        seed=inputs.options.seed,
        scratch=Path(os.devnull),
        alpha=file.record.alpha,
    )
    traced, *runs = since_version_2(Trial(split=split, synthetic=file.cohort))
    if runs and any(o.rule == "copies" and o.verdict != "pass" for o in judge(runs, inputs.policy)):
        raise Unfit("it may hold runs of real patients' rows, so consider withdrawing it")
    if traced.lower is None or traced.lower > inputs.policy.privacy.membership.limit:
        raise Unfit("how common its values are may give patients away, so consider withdrawing it")


def _newcomers_needed(inputs: Inputs, newcomers: np.ndarray) -> int | None:
    """They are judged by themselves, so there must be enough for the gate and each analysis."""
    if not (count := int(newcomers.sum())):
        return None
    needed = patients_needed(inputs.policy, shared_alpha(inputs.recipes, inputs.policy))
    if count < needed:
        return needed - count
    own = inputs.extract.cohort.of(np.flatnonzero(newcomers))
    return count if any(analysis_problems(own, inputs.smallest_cell)) else None
