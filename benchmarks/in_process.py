"""Whole runs on chosen patients of a public table, with the workers in the benchmark's process."""

import pickle
from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from threading import Lock
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import yaml

import gatekeeper
from benchmarks import harness
from benchmarks.tables import write_request
from gatekeeper.cohort.table import Table, load_cohort
from gatekeeper.core.record import Record
from gatekeeper.core.request import Request
from gatekeeper.execution import pool
from gatekeeper.execution.options import Options
from gatekeeper.execution.step import Result, Step
from gatekeeper.execution.workspace import Workspace
from gatekeeper.formats.documents import load_request
from gatekeeper.pipeline import plan
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.pipeline.recipes import first_recipes, shared_alpha
from gatekeeper.synthesis.models.catalogue import CATALOGUE, Generator
from gatekeeper.synthesis.models.job import Job, Sample

_ONE_AT_A_TIME = Lock()


def attempt(step: Step[Any], skipped: Collection[str] = ()) -> Result[Any]:
    """Run a step here. `skipped` names what only informs the report: steps, or "anonymeter"."""
    if step.name in skipped:
        return step.result_type(value=[] if step.name == "baseline" else {})
    without = patch("gatekeeper.evaluation.metrics.catalogue.ANONYMETER", ())
    with _ONE_AT_A_TIME, without if "anonymeter" in skipped else nullcontext():
        return step.attempt()


def workers(attempt: Callable[[Step[Any]], Result[Any]] = attempt) -> Callable[..., object]:
    """Return a stand-in for `pool._local` that starts no process."""
    return lambda *_: nullcontext(lambda step: attempt(pickle.loads(step)).model_dump_json())


@dataclass(frozen=True)
class Population:
    """A public table with one row a patient, and its unedited draft."""

    request: Request
    table: Table
    place: Path

    @classmethod
    def of(cls, name: str, data: Path, place: Path) -> "Population":
        request = load_request(write_request(name, data, mkdtemp(dir=place)))
        return cls(request, load_cohort(request), place)

    def site(self) -> Path:
        return harness.trial_site(Path(mkdtemp(dir=self.place)), seed=0)

    def policy(self, **changes: object) -> str:
        """Write the request's policy with these keys changed, and return its path."""
        path = Path(mkdtemp(dir=self.place)) / "policy.yaml"
        written = load_policy(self.request.policy).model_dump(mode="json")
        path.write_text(yaml.safe_dump(written | changes))
        return str(path)

    def run(
        self,
        chosen: np.ndarray,
        options: Options,
        rows: int | None = None,
        site: Path | None = None,
    ) -> tuple[Record, Workspace]:
        """Run on the chosen rows, with bounds as wide as in a run of all the models."""
        folder, policy = Path(mkdtemp(dir=self.place)), load_policy(self.request.policy)
        self.table.as_read.iloc[chosen].to_parquet(folder / "cohort.parquet")
        request = self.request.model_dump(mode="json")
        request |= {"data": {"path": "cohort.parquet"}, "output": {"rows": rows}}
        (folder / "request.yaml").write_text(yaml.safe_dump(request, sort_keys=False))
        alpha = shared_alpha(first_recipes(policy, Options(), None), policy)
        options = options.model_copy(update={"keep_work": True, "fresh": True})
        with (
            patch.object(pool, "_local", workers()),
            patch.object(plan, "shared_alpha", lambda *_: alpha),
        ):
            run = gatekeeper.run(
                folder / "request.yaml", folder / "run", site or self.site(), options
            )
        assert run.record
        return run.record, Workspace.of(run.folder)


def made_up(name: str, generate: Callable[[Job], pd.DataFrame]) -> tuple[str]:
    """Adds a model to the catalogue."""
    CATALOGUE[name] = Generator(name, name, lambda job: Sample(generate(job)), (1, 1, 1))
    return (name,)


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
