"""A recipe carried out on another split of the cohort. The file is measured, and never kept."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks import informed
from gatekeeper.evaluation.attacks.findings import on_average
from gatekeeper.evaluation.attempt import Miss, attempt
from gatekeeper.evaluation.metrics.floors import lifts
from gatekeeper.evaluation.repeats import ONE_ERROR
from gatekeeper.evaluation.trial import Split, Trial
from gatekeeper.execution.tasks import Fold, Result, Task
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import write_atomically
from gatekeeper.synthesis.synthesise import TrainingSet, synthesise


def score(task: Task, trial: Trial) -> Result:
    """The informed attacker's scores under the candidate's own file."""
    return _store(task, _scores(trial, trial.split.train_patients))


def rehearse(task: Task, training: TrainingSet, whole: Split) -> Result:
    assert task.recipe and task.fold
    split = resplit(whole, task.fold)
    subset = replace(training, rows=split.train, patients=split.train_patients)
    seed = np.random.SeedSequence([task.seed, task.fold.round, task.fold.number])
    rows = synthesise(task.recipe, subset, int(seed.generate_state(1)[0] >> 1)).rows
    # Scored on the run's own encoding, so that a patient's scores compare across files.
    arrays = _scores(Trial(split=whole, rows=rows), split.train_patients)
    private = task.recipe.budget is not None
    trial = Trial(split=split, rows=rows, differentially_private=private)
    findings = [on_average(trial, r, ONE_ERROR) for r in task.rules if r != "lift_kept"]
    if "lift_kept" in task.rules:
        found = attempt(lambda: lifts(trial))
        if isinstance(found, Miss):
            findings.append(Finding(rule="lift_kept", status=found.status, reason=found.reason))
        else:
            arrays |= {f"lift_{k}": np.array(v) for k, v in vars(found).items() if v is not None}
    return _store(task, arrays, findings)


def resplit(whole: Split, fold: Fold) -> Split:
    """The folds follow from the round alone, so that a new seed buys no new ones."""
    rows = pd.concat([whole.train, whole.holdout], ignore_index=True)
    owners = np.concatenate([whole.train_patients, whole.holdout_patients])
    patients = np.random.default_rng(fold.round).permutation(np.unique(owners))
    held = np.isin(owners, patients[fold.number :: fold.of])
    return replace(
        whole,
        train=rows[~held].reset_index(drop=True),
        holdout=rows[held].reset_index(drop=True),
        train_patients=owners[~held],
        holdout_patients=owners[held],
    )


def _scores(trial: Trial, members: np.ndarray) -> dict[str, np.ndarray]:
    trees, correlations = informed.log_likelihoods(trial)
    member = np.isin(trial.split.cached(informed.attacked).patients, members)
    return {"member": member, "trees": trees, "correlations": correlations}


def _store(task: Task, arrays: dict[str, Any], findings: Sequence[Finding] = ()) -> Result:
    """Figures by patient stay in `work/`, and only their digest travels."""
    packed = io.BytesIO()
    np.savez(packed, findings=[finding.model_dump_json() for finding in findings], **arrays)
    digest = hashlib.sha256(packed.getvalue()).hexdigest()
    write_atomically(Workspace(task.work).scores(digest), packed.getvalue())
    return Result(scores=digest)
