"""What a worker does for each kind of task."""

import importlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import pandas as pd

from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.schema import Domain
from gatekeeper.data import rules as clinical
from gatekeeper.data.clean import clean
from gatekeeper.data.store import write_table
from gatekeeper.generators.job import Job
from gatekeeper.metrics import catalogue as metrics
from gatekeeper.metrics.context import Reference, Subject
from gatekeeper.pipeline.files import rename_durably, sha256_of
from gatekeeper.pipeline.setting import Setting
from gatekeeper.pipeline.tasks import RECEIVED, Recipe, Result, Step, Task
from gatekeeper.pipeline.workspace import Workspace

# These share their searches with the gate's rules, so they are measured in the same task.
_WITH_ATTACKS = [name for name, m in metrics.CATALOGUE.items() if m.library == "Anonymeter"]
_REMAINING = [n for n in metrics.CATALOGUE if n not in (*_WITH_ATTACKS, *metrics.SCREENING)]


def _fit(task: Task) -> Result:
    setting, recipe = _setting(task.work, task.setting), _recipe(task)
    private = recipe.budget is not None
    # Whatever is read plainly from the data, the pooling included, would void a DP model's ε.
    train = setting.train if private else clean(setting.train, setting.schema, setting.domains).rows
    job = Job(
        schema=setting.schema,
        train=train.copy(),
        patients=setting.patients("train"),
        rows=recipe.rows or (None if private else len(train)),
        seed=task.seed,
        effort=recipe.effort,
        smallest_cell=setting.stored.smallest_cell,
        rung=recipe.rung,
        budget=recipe.budget,
        device=recipe.device,
    )
    sample = importlib.import_module(recipe.module).generate(job)
    if len(sample.rows) != (job.rows or len(sample.rows)) or sample.rows.empty:
        raise GatekeeperError(f"It returned {len(sample.rows)} rows instead of {job.rows}.")
    return _store(task, sample.rows, sample.domains if private else setting.domains)


def _adopt(task: Task) -> Result:
    setting = _setting(task.work, task.setting)
    return _store(task, setting.read(task.work / RECEIVED), setting.domains)


def _store(task: Task, rows: pd.DataFrame, domains: dict[str, Domain]) -> Result:
    """Clean and repair a table. What is written here is what is attacked, and perhaps released."""
    setting, recipe = _setting(task.work, task.setting), _recipe(task)
    schema, rules = setting.schema, setting.stored.request.rules
    usable = [rule for rule in rules if rule.public or recipe.budget is None]
    cleaned = clean(rows[schema.names].reset_index(drop=True), schema, domains)
    repaired, repairs = clinical.enforce(cleaned.rows, schema, usable, domains, task.seed)
    work = Workspace(task.work)
    partial = work.scratch / f"{recipe.name}.parquet"
    write_table(repaired, schema, partial)
    digest = sha256_of(partial)
    rename_durably(partial, work.candidate(recipe.name))
    return Result(
        table=digest,
        rows=len(repaired),
        changed_cells=sum(cleaned.changed.values()) + repairs,
        rule_breaks=clinical.violations(repaired, schema, rules),
    )


def _screen(task: Task) -> Result:
    from gatekeeper.metrics.attacks.findings import screen
    from gatekeeper.metrics.floors import floor_findings

    subject = _subject(task)
    return Result(
        findings=(*screen(subject), *floor_findings(subject)),
        measurements=metrics.measure(subject, metrics.SCREENING),
    )


def _attack(task: Task) -> Result:
    from gatekeeper.metrics.attacks.findings import audit

    subject = _subject(task)
    return Result(findings=audit(subject), measurements=metrics.measure(subject, _WITH_ATTACKS))


def _measure(task: Task) -> Result:
    return Result(measurements=metrics.measure(_subject(task), _REMAINING))


def _describe(task: Task) -> Result:
    from gatekeeper.metrics.usefulness import describe

    return Result(usefulness=describe(_subject(task)))


def _control(task: Task) -> Result:
    from gatekeeper.metrics.attacks.control import run_control

    return Result(control=run_control(_reference(task.work, task.setting, task.seed, task.alpha)))


def _baseline(task: Task) -> Result:
    reference = _reference(task.work, task.setting, task.seed, task.alpha)
    return Result(measurements=metrics.baseline(reference))


STEPS: dict[Step, Callable[[Task], Result]] = {
    "fit": _fit,
    "adopt": _adopt,
    "screen": _screen,
    "attack": _attack,
    "measure": _measure,
    "describe": _describe,
    "control": _control,
    "baseline": _baseline,
}


def _recipe(task: Task) -> Recipe:
    assert task.recipe
    return task.recipe


@lru_cache(maxsize=1)
def _setting(folder: Path, digest: str) -> Setting:
    return Setting(folder, digest)


@lru_cache(maxsize=1)
def _reference(folder: Path, digest: str, seed: int, alpha: float) -> Reference:
    setting = _setting(folder, digest)
    return Reference(
        schema=setting.schema,
        train=setting.train,
        holdout=setting.read(folder / "holdout.parquet"),
        train_patients=setting.patients("train"),
        holdout_patients=setting.patients("holdout"),
        smallest_cell=setting.stored.smallest_cell,
        seed=seed,
        scratch=Workspace(folder).scratch,
        alpha=alpha,
        identifiers=frozenset(setting.stored.identifiers),
    )


def _subject(task: Task) -> Subject:
    """The same subject for successive steps on one candidate, which then share their work."""
    return _load_subject(task.model_copy(update={"step": "screen"}))


@lru_cache(maxsize=1)
def _load_subject(task: Task) -> Subject:
    setting, recipe = _setting(task.work, task.setting), _recipe(task)
    path = Workspace(task.work).candidate(recipe.name)
    if sha256_of(path) != task.table:
        raise GatekeeperError("Its file in work/ was changed during the run.")
    return Subject(
        reference=_reference(task.work, task.setting, task.seed, task.alpha),
        rows=setting.read(path),
        differentially_private=recipe.budget is not None,
        as_received=setting.read(task.work / RECEIVED) if recipe.received else None,
    )
