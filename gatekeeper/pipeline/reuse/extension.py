"""A run on the newcomers alone, whose rows are added to an approved file. Too few have to wait."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from gatekeeper.core.record import Record
from gatekeeper.core.shareable import about
from gatekeeper.execution.workspace import Workspace
from gatekeeper.ledger import queries
from gatekeeper.ledger.entries import Deferral
from gatekeeper.ledger.store import open_ledger
from gatekeeper.pipeline.inputs import Inputs
from gatekeeper.pipeline.plan import Plan
from gatekeeper.pipeline.record import Conclusion, assemble_record, guided
from gatekeeper.pipeline.reuse.choice import Reusing, part_of
from gatekeeper.pipeline.reuse.reissue import for_whole_file
from gatekeeper.synthesis.extension import borrowed


@dataclass(frozen=True)
class Deferred:
    """Too few new patients so far, or the file awaits sign-off. There is no report."""

    folder: Path
    builds_on: str
    newcomers: int
    patients_needed: int  # beyond those; 0 while the file awaits sign-off
    status: Literal["deferred"] = "deferred"
    file: None = None
    report: None = None
    record: None = None
    unchanged: bool = False  # the ledger already had this very deferral


def defer(inputs: Inputs, chosen: Reusing, folder: Path) -> Deferred:
    assert chosen.patients_needed is not None
    deferral = Deferral(
        folder=str(folder.resolve()),
        policy=inputs.policy.name,
        recipient=inputs.request.recipient,
        purpose=inputs.request.purpose,
        builds_on=chosen.builds_on,
        newcomers=int(chosen.newcomers.sum()),
        patients_needed=chosen.patients_needed,
    )
    with open_ledger(inputs.site.ledger_path, inputs.site.secret) as ledger:
        noted = (d.model_dump(exclude={"folder"}) for _, d in queries.deferred(ledger))
        if not (unchanged := deferral.model_dump(exclude={"folder"}) in noted):
            ledger.append("deferral", "deferred", deferral.model_dump())
    counts = deferral.newcomers, deferral.patients_needed
    return Deferred(folder, chosen.builds_on, *counts, unchanged=unchanged)


def newcomers_only(inputs: Inputs, chosen: Reusing) -> Inputs:
    """Return the inputs of a run that reads no earlier patient's record."""
    extract, new, held = inputs.extract, chosen.newcomers, inputs.known.held_out
    recipes = inputs.recipes
    if asked := inputs.request.output.rows:  # for the first part, and so in proportion for this
        share = about(int(new.sum()), inputs.smallest_cell) / chosen.reuse.parts[0].patients
        recipes = [r.model_copy(update={"rows": math.ceil(asked * share)}) for r in recipes]
    lift = next((f for f in chosen.reuse.parts[-1].findings if f.rule == "lift_kept"), None)
    if lift and chosen.file.answers_alike and inputs.request.target:
        lift = lift.model_copy(update={"patients": int((~new).sum())})
    else:
        lift = None
    return replace(
        inputs,
        recipes=recipes,
        extract=extract.of(new),
        members=extract.of(new & ~held),
        non_members=extract.of(new & held),
        read=new,
        released_lift=lift,
        released=borrowed(chosen.file.cohort),
    )


def extended(
    inputs: Inputs, chosen: Reusing, plan: Plan, conclusion: Conclusion, work: Workspace
) -> Record:
    """Return the record of the run on the newcomers, with the whole file as its release."""
    plan = replace(plan, reuse=chosen.reuse)
    record = assemble_record(inputs, plan, conclusion)
    update: dict[str, object] = {"inputs": chosen.file.inputs.digest}
    if record.file and conclusion.approved:
        parts = (*chosen.reuse.parts, part_of(record, record.file.rows))
        reuse = chosen.reuse.model_copy(update={"parts": parts})
        whole = chosen.file.write(work, conclusion.approved)
        update |= {
            "reuse": reuse,
            "file": whole.files[0],
            "files": whole.files,
            "codebook": guided(whole, inputs, replace(plan, reuse=reuse), conclusion),
            "candidates": tuple(
                for_whole_file(c, reuse, chosen.bound) if c.name == record.decision.selected else c
                for c in record.candidates
            ),
        }
    return record.model_copy(update=update)
