"""Runs inside the benchmark's own process, on chosen patients of a public table.

The steps that only describe a file are left out, and so are the report and the ledger.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from gatekeeper.execution.tasks import Result, Task
from gatekeeper.pipeline.cohort_split import split
from gatekeeper.pipeline.run_inputs import RunInputs

from benchmarks.tables import write_request
from gatekeeper.core.record import EarlierRelease, History, Record
from gatekeeper.execution import pool, worker
from gatekeeper.execution.options import Options
from gatekeeper.execution.workspace import Workspace
from gatekeeper.pipeline import plan, stages
from gatekeeper.pipeline.events import ignore
from gatekeeper.pipeline.inputs import Checked, gather
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.pipeline.recipes import first_recipes, shared_alpha
from gatekeeper.site.trial import create_trial_site
from gatekeeper.synthesis.models.catalogue import CATALOGUE, Generator
from gatekeeper.synthesis.models.job import Job, Sample

_DESCRIBING = ("measure", "describe", "baseline")


@cache
def checked(table: str, data: Path, place: Path) -> Checked:
    folder = Path(mkdtemp(dir=place))
    create_trial_site(folder / "site", hospital="Benchmark")
    return gather(write_request(table, data, folder), folder / "site", Options())


def made_up(name: str, generate: Callable[[Job], pd.DataFrame]) -> tuple[str]:
    """Adds a model to the catalogue."""
    CATALOGUE[name] = Generator(name, name, lambda job: Sample(generate(job)), (1, 1, 1))
    return (name,)


def decide(
    whole: Checked,
    chosen: np.ndarray,
    place: Path,
    options: Options,
    rows: int | None = None,
    earlier: tuple[EarlierRelease, ...] = (),
    secret: int = 0,
    work: Workspace | None = None,
) -> tuple[Record, Workspace]:
    """The record for the chosen rows, with bounds as wide as in a run of all the models."""
    assert whole.site
    keys = np.asarray(whole.table.patient_keys, dtype=object)[chosen]
    rows_kept = whole.table.rows.iloc[chosen].reset_index(drop=True)
    cohort_split = split(replace(whole.table, rows=rows_kept, patient_keys=keys), bytes([secret]))
    recipes = first_recipes(whole.policy, options, rows)
    inputs = RunInputs(whole.request, whole.policy, whole.site, cohort_split, recipes, options)
    work = work or Workspace.of(Path(mkdtemp(dir=place)))
    work.create()
    alpha = shared_alpha(whole.recipes, load_policy(whole.request.policy))
    history = History(releases=earlier, release_count=len(earlier))
    with (
        patch.object(pool, "_local", _here),
        patch.object(plan, "shared_alpha", lambda *_: alpha),
        patch.object(plan.publish, "history", lambda *_: history),
    ):
        return stages.build_record(inputs, work, ignore), work


def summary(record: Record) -> dict[str, str]:
    """For each candidate that met the informed attacker, its verdict and the figures behind it."""

    def line(name: str) -> str:
        found = record.decision.assessments[name]
        missed = {o.rule for o in found.outcomes if o.verdict != "pass"}
        figures = [
            f"{f.rule} {f.value:.3f} ({f.lower:.3f} to {f.upper:.3f})"
            if f.value is not None
            else f"{f.rule} not measured"
            for f in record.candidate(name).findings
            if f.rule in {"membership", "lift_kept", *missed}
        ]
        return "; ".join([found.verdict, *figures])

    tested = [c for c in record.candidates if not c.provisional] or record.candidates
    return {candidate.name: line(candidate.name) for candidate in tested}


@contextmanager
def _here(*_: Any) -> Iterator[Callable[[Task], Result]]:
    yield lambda task: Result() if task.step in _DESCRIBING else worker.attempt(task)
