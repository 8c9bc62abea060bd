"""What workers do. Each step imports its libraries when it runs, so the run itself loads none."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from pydantic import Field

from gatekeeper.cohort.storing import cohort_digest, read_cohort, write_cohort
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.measurement import Finding, Measurement
from gatekeeper.core.record import Control
from gatekeeper.core.rehearsal import Rehearsal
from gatekeeper.core.rules import REHEARSED_ALARMS
from gatekeeper.evaluation.metrics import SCREENING
from gatekeeper.evaluation.trial import Split, Trial
from gatekeeper.execution.step import Step, free_forgotten
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import sha256_of, write_atomically
from gatekeeper.pipeline.stored_split import StoredSplit, stored_split
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.synthesise import TrainingSet, adopt, synthesise

if TYPE_CHECKING:
    from gatekeeper.evaluation.rehearsal import Measured

T = TypeVar("T")


class Context(Frozen):
    """What all steps of a run share."""

    folder: Path = Field(exclude=True)  # `work/`, which may move between a run and its resumption
    real_digest: str
    seed: int
    alpha: float

    @property
    def work(self) -> Workspace:
        return Workspace(self.folder)

    @property
    def stored(self) -> StoredSplit:
        return stored_split(self.folder, self.real_digest)


class Made(Frozen):
    digest: str  # of the candidate's files
    drawn: str | None = None  # of the draw that its patients were chosen from
    rows: int
    changed_cells: int
    rule_breaks: int


class Evidence(Frozen):
    findings: tuple[Finding, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    rehearsal: Rehearsal | None = None


class Fold(Frozen):
    """The patients whom a rehearsal holds out: one of so many equal parts of the cohort."""

    round: int
    number: int
    of: int

    def held_out(self, patients: int) -> np.ndarray:
        """Flag them. The folds follow from the round alone, so a new seed buys no new ones."""
        chosen = np.random.default_rng(self.round).permutation(patients)[self.number :: self.of]
        return np.isin(np.arange(patients), chosen)


class Fit(Step[Made]):
    """Make a candidate: train its model or, in an audit, finish the outside file."""

    context: Context
    recipe: Recipe

    def run(self) -> Made:
        stored, seed = self.context.stored, self.context.seed
        _forget_trial()
        if stored.received:
            made = adopt(stored.received, self.recipe, stored.training, seed)
        else:
            made = synthesise(self.recipe, stored.training, seed)
        work, name = self.context.work, self.recipe.name
        return Made(
            digest=write_cohort(made.cohort, work.candidate(name)),
            drawn=write_cohort(made.drawn(), work.drawn(name)) if made.drawn else None,
            rows=made.cohort.patient_count,
            changed_cells=made.changed_cells,
            rule_breaks=made.rule_breaks,
        )

    def is_intact(self, value: Made) -> bool:
        work, name, tables = (
            self.context.work,
            self.recipe.name,
            self.context.stored.contents.tables,
        )
        files = {work.candidate(name): value.digest, work.drawn(name): value.drawn}
        return all(cohort_digest(path, tables) == d for path, d in files.items() if d)


class OnCandidate(Step[T]):
    context: Context
    recipe: Recipe
    digest: str

    @property
    def trial(self) -> Trial:
        return _trial(self.context, self.recipe, self.digest)


class Screen(OnCandidate[Evidence]):
    """The cheap rules and the screening metrics."""

    def run(self) -> Evidence:
        from gatekeeper.evaluation.attacks.findings import screen
        from gatekeeper.evaluation.metrics.catalogue import measure
        from gatekeeper.evaluation.metrics.floors import floor_findings

        trial = self.trial
        return Evidence(
            findings=(*screen(trial), *floor_findings(trial)),
            measurements=measure(trial, SCREENING),
        )


class Attack(OnCandidate[Evidence]):
    """Every privacy rule."""

    def run(self) -> Evidence:
        from gatekeeper.evaluation.attacks.findings import audit
        from gatekeeper.evaluation.metrics.catalogue import ANONYMETER, measure

        trial = self.trial
        return Evidence(findings=audit(trial), measurements=measure(trial, ANONYMETER))


class SecondLook(OnCandidate[Evidence]):
    """The alarms with more non-members, for an outside file, which cannot be rehearsed."""

    def run(self) -> Evidence:
        from gatekeeper.evaluation.attacks.findings import second_look

        return Evidence(findings=tuple(second_look(self.trial, rule) for rule in REHEARSED_ALARMS))


class Measure(OnCandidate[Evidence]):
    """Every remaining metric."""

    def run(self) -> Evidence:
        from gatekeeper.evaluation.metrics.catalogue import ANONYMETER, CATALOGUE, measure

        remaining = [name for name in CATALOGUE if name not in (*ANONYMETER, *SCREENING)]
        return Evidence(measurements=measure(self.trial, remaining))


class PlantLeak(Step[Control]):
    context: Context
    share: float  # of the members, whom it copies

    def run(self) -> Control:
        from gatekeeper.evaluation.attacks.control import run_control

        return run_control(_split(self.context), self.share)


class Baseline(Step[tuple[Measurement, ...]]):
    """Every metric on the members themselves."""

    context: Context

    def run(self) -> tuple[Measurement, ...]:
        from gatekeeper.evaluation.metrics.catalogue import baseline

        return baseline(_split(self.context))


class Score(OnCandidate[str]):
    """The informed attacker's scores under the candidate's own file. Gives their digest."""

    def run(self) -> str:
        from gatekeeper.evaluation.rehearsal import measure_trial

        return _keep(self.context, measure_trial(self.trial, self.trial.split))

    def is_intact(self, value: str) -> bool:
        return _is_kept(self.context, value)


class Rehearse(Step[str]):
    """The recipe carried out and measured on another trial. Gives the digest of the figures."""

    context: Context
    recipe: Recipe
    fold: Fold
    rules: tuple[str, ...] = ()

    def run(self) -> str:
        from gatekeeper.evaluation.rehearsal import ONE_ERROR, measure_trial

        _forget_trial()
        first, fold = _split(self.context), self.fold
        seeds = np.random.SeedSequence([self.context.seed, fold.round, fold.number])
        seed = int(seeds.generate_state(1)[0] >> 1)
        trial = Trial(
            split=first.holding_out(fold.held_out(len(first.held_out)), ONE_ERROR),
            synthetic=synthesise(self.recipe, _training(self.context, fold), seed).cohort,
            differentially_private=self.recipe.budget is not None,
            figures=self.recipe.figures,
        )
        return _keep(self.context, measure_trial(trial, first, self.rules))

    def is_intact(self, value: str) -> bool:
        return _is_kept(self.context, value)


class Conclude(Step[Evidence]):
    """The rehearsed findings and, under `own`, the informed attacker's on the file itself."""

    context: Context
    scores: tuple[tuple[str, ...], ...]  # digests: of the file, its references, and each round
    rules: tuple[str, ...]

    def run(self) -> Evidence:
        from gatekeeper.evaluation.rehearsal import Measured, Rehearsals

        work, alpha = self.context.work, self.context.alpha
        own, halves, *rounds = ([Measured.read(work.scores(d)) for d in ds] for ds in self.scores)
        rehearsals = Rehearsals(halves, rounds)
        worst_off, worst_off_upper = rehearsals.worst_off(own)
        return Evidence(
            findings=tuple(rehearsals.rehearsed(rule, alpha) for rule in self.rules),
            rehearsal=Rehearsal(
                references=len(halves),
                rehearsals=sum(map(len, rounds)),
                rules=self.rules,
                own=tuple(rehearsals.on_one_file(file, alpha) for file in own),
                worst_off=worst_off,
                worst_off_upper=worst_off_upper,
            ),
        )


@lru_cache(maxsize=1)
def _split(context: Context) -> Split:
    return context.stored.split(context.seed, context.alpha)


@lru_cache(maxsize=2)
def _training(context: Context, fold: Fold) -> TrainingSet:
    first = _split(context)
    members = np.flatnonzero(~fold.held_out(len(first.held_out)))
    return context.stored.training_on(first.cohort.of(members))


@lru_cache(maxsize=1)
def _trial(context: Context, recipe: Recipe, digest: str) -> Trial:
    """The same object for successive steps on one candidate, which then share their work."""
    stored = context.stored
    return Trial(
        split=_split(context),
        synthetic=read_cohort(context.work.candidate(recipe.name), stored.contents.tables, digest),
        differentially_private=recipe.budget is not None,
        figures=recipe.figures,
        received=stored.received,
    )


def _forget_trial() -> None:
    """Make room for another draw."""
    _trial.cache_clear()
    free_forgotten()


def _keep(context: Context, measured: "Measured") -> str:
    """Figures by patient stay in `work/`, and only their digest travels."""
    packed = measured.packed()
    digest = hashlib.sha256(packed).hexdigest()
    write_atomically(context.work.scores(digest), packed)
    return digest


def _is_kept(context: Context, digest: str) -> bool:
    path = context.work.scores(digest)
    return path.is_file() and sha256_of(path) == digest
