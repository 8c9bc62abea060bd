"""The messages between a run and its workers. They travel as JSON and hold no patient row."""

import hashlib
from pathlib import Path
from typing import Literal

from gatekeeper import __version__
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.measurement import Finding, Measurement
from gatekeeper.core.record import Control
from gatekeeper.core.rehearsal import Rehearsal
from gatekeeper.core.usefulness import Usefulness
from gatekeeper.synthesis.recipe import Recipe

Step = Literal[
    "fit", "adopt", "screen", "attack", "measure", "score", "rehearse", "conclude",
    "describe", "control", "baseline",
]  # fmt: skip
RECEIVED = "received.parquet"  # in `work/`: an outside file, parsed but not yet cleaned


class Fold(Frozen):
    """The patients whom a rehearsal holds out: one of so many equal parts of the cohort."""

    round: int
    number: int
    of: int


class Task(Frozen):
    step: Step
    steps: str = "gatekeeper.pipeline.worker_steps:STEPS"  # where a worker looks `step` up
    work: Path
    real_digest: str  # the digest of all that `work` holds about the real rows
    seed: int
    recipe: Recipe | None = None
    table: str | None = None  # the digest of the synthetic table that the step reads
    alpha: float = 0.05
    share: float = 0.1  # of the patients, whom the control copies
    fold: Fold | None = None
    rules: tuple[str, ...] = ()  # those that rehearsals are to decide
    scores: tuple[tuple[str, ...], ...] = ()  # digests: of the file, its references, each round

    @property
    def key(self) -> str:
        """Equal for two tasks exactly when one's result may stand for the other's."""
        described = __version__ + self.model_dump_json(exclude={"work"})
        return f"{self.step}-{hashlib.sha256(described.encode()).hexdigest()[:32]}"


class Result(Frozen):
    version: Literal[1] = 1
    error: str | None = None
    disk_full: bool = False
    seconds: float = 0
    table: str | None = None  # the digest of the candidate that the step wrote
    scores: str | None = None  # the digest of the figures by patient that the step wrote
    rows: int | None = None
    changed_cells: int = 0
    rule_breaks: int = 0
    measurements: tuple[Measurement, ...] = ()
    findings: tuple[Finding, ...] = ()
    rehearsal: Rehearsal | None = None
    control: Control | None = None
    usefulness: Usefulness | None = None
