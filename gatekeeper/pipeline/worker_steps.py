"""What a worker does for each kind of task."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from gatekeeper.cohort.linked.storing import HISTORIES, store_histories
from gatekeeper.core.errors import GatekeeperError
from gatekeeper.evaluation.metrics import catalogue as metrics
from gatekeeper.evaluation.trial import Split, Trial
from gatekeeper.execution.tasks import RECEIVED, Result, Step, Task
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import rename_durably, sha256_of
from gatekeeper.formats.store import write_table
from gatekeeper.pipeline.worker_inputs import WorkerInputs
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.synthesise import Synthetic, adopt, synthesise

# These share their searches with the gate's rules, so they are measured in the same task.
_WITH_ATTACKS = [name for name, m in metrics.CATALOGUE.items() if m.library == "Anonymeter"]
_SCREENING = metrics.screening(linked=True)
_REMAINING = [name for name in metrics.CATALOGUE if name not in (*_WITH_ATTACKS, *_SCREENING)]


def _fit(task: Task) -> Result:
    training = _worker_inputs(task.work, task.real_digest).training
    return _store(task, synthesise(_recipe(task), training, task.seed))


def _adopt(task: Task) -> Result:
    inputs = _worker_inputs(task.work, task.real_digest)
    rows, histories = inputs.read(task.work / RECEIVED), inputs.histories(task.work / RECEIVED)
    return _store(task, adopt(rows, histories, _recipe(task), inputs.training, task.seed))


def _store(task: Task, made: Synthetic) -> Result:
    work, name = Workspace(task.work), _recipe(task).name
    partial = work.scratch / f"{name}.parquet"
    named = {HISTORIES: store_histories(made.histories, task.work)} if made.histories else {}
    write_table(
        made.rows.assign(**named), _worker_inputs(task.work, task.real_digest).schema, partial
    )
    digest = sha256_of(partial)
    rename_durably(partial, work.candidate(name))
    return Result(
        table=digest,
        rows=len(made.rows),
        changed_cells=made.changed_cells,
        rule_breaks=made.rule_breaks,
    )


def _screen(task: Task) -> Result:
    from gatekeeper.evaluation.attacks.findings import screen
    from gatekeeper.evaluation.attacks.linked_rows import with_linked_rows
    from gatekeeper.evaluation.metrics.floors import floor_findings

    trial = _trial(task)
    findings = with_linked_rows(screen(trial), trial, thorough=False)
    return Result(
        findings=(*findings, *floor_findings(trial)),
        measurements=metrics.measure(trial, _SCREENING),
    )


def _attack(task: Task) -> Result:
    from gatekeeper.evaluation.attacks.findings import audit
    from gatekeeper.evaluation.attacks.linked_rows import with_linked_rows

    trial = _trial(task)
    findings = with_linked_rows(audit(trial), trial, thorough=True)
    return Result(findings=findings, measurements=metrics.measure(trial, _WITH_ATTACKS))


def _measure(task: Task) -> Result:
    return Result(measurements=metrics.measure(_trial(task), _REMAINING))


def _score(task: Task) -> Result:
    from gatekeeper.pipeline.rehearsed_files import score

    return score(task, _trial(task))


def _rehearse(task: Task) -> Result:
    from gatekeeper.pipeline.rehearsed_files import rehearse

    whole = _split(task.work, task.real_digest, task.seed, task.alpha)
    return rehearse(task, _worker_inputs(task.work, task.real_digest).training, whole)


def _conclude(task: Task) -> Result:
    from gatekeeper.pipeline.rehearsed_findings import conclude

    return conclude(task)


def _describe(task: Task) -> Result:
    from gatekeeper.evaluation.metrics.usefulness import describe

    return Result(usefulness=describe(_trial(task)))


def _control(task: Task) -> Result:
    from gatekeeper.evaluation.attacks.control import run_control

    split = _split(task.work, task.real_digest, task.seed, task.alpha)
    return Result(control=run_control(split, task.share))


def _baseline(task: Task) -> Result:
    split = _split(task.work, task.real_digest, task.seed, task.alpha)
    return Result(measurements=metrics.baseline(split))


STEPS: dict[Step, Callable[[Task], Result]] = {
    "fit": _fit,
    "adopt": _adopt,
    "screen": _screen,
    "attack": _attack,
    "measure": _measure,
    "score": _score,
    "rehearse": _rehearse,
    "conclude": _conclude,
    "describe": _describe,
    "control": _control,
    "baseline": _baseline,
}


def _recipe(task: Task) -> Recipe:
    assert task.recipe
    return task.recipe


@lru_cache(maxsize=1)
def _worker_inputs(folder: Path, digest: str) -> WorkerInputs:
    return WorkerInputs(folder, digest)


@lru_cache(maxsize=1)
def _split(folder: Path, digest: str, seed: int, alpha: float) -> Split:
    inputs = _worker_inputs(folder, digest)
    return Split(
        schema=inputs.schema,
        train=inputs.training.rows,
        holdout=inputs.read(folder / "holdout.parquet"),
        train_patients=inputs.patients("train"),
        holdout_patients=inputs.patients("holdout"),
        smallest_cell=inputs.stored.smallest_cell,
        seed=seed,
        scratch=Workspace(folder).scratch,
        alpha=alpha,
        identifiers=frozenset(inputs.stored.identifiers),
        histories=inputs.cohort_histories,
    )


def _trial(task: Task) -> Trial:
    """The same subject for successive steps on one candidate, which then share their work."""
    return _load_trial(task.model_copy(update={"step": "screen"}))


@lru_cache(maxsize=1)
def _load_trial(task: Task) -> Trial:
    inputs, recipe = _worker_inputs(task.work, task.real_digest), _recipe(task)
    path = Workspace(task.work).candidate(recipe.name)
    if sha256_of(path) != task.table:
        raise GatekeeperError("Its file in work/ was changed during the run.")
    return Trial(
        split=_split(task.work, task.real_digest, task.seed, task.alpha),
        rows=inputs.read(path),
        differentially_private=recipe.budget is not None,
        as_received=inputs.read(task.work / RECEIVED) if recipe.received else None,
        histories=inputs.histories(path),
    )
