"""The study's four Anonymeter metrics, from Anonymeter's own evaluators (Giomi et al. 2023).

A risk is (success on training patients - success on holdout patients) / (1 - the latter). The
library gets one row a patient, neutral column names and codes for labels, since an apostrophe
breaks its queries and its warnings can quote values.
"""

import logging
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from gatekeeper.evaluation.attacks import attack_targets, views
from gatekeeper.evaluation.attacks.linkability import splits
from gatekeeper.evaluation.trial import MetricValue, NotApplicable, Trial

_TARGETS = 200  # on each side of a neighbour search
_FILE_ROWS = 5_000
_SECRETS = 4
_LONE_VALUES = 300
_QUERIES, _ATTEMPTS = 80, 120
_QUERY_COLUMNS = 14  # the library's three isolate under one row in twenty
_FOLDS, _FOLD_PATIENTS = 4, 2_500

logging.getLogger("anonymeter").setLevel(logging.ERROR)


@dataclass(frozen=True, eq=False)
class _Tables:
    """Each in random order."""

    members: pd.DataFrame
    control: pd.DataFrame
    synthetic: pd.DataFrame


def linkability(trial: Trial) -> MetricValue:
    """Between two equally telling halves of a record."""
    from anonymeter.evaluators import LinkabilityEvaluator

    tables = trial.cached(_tables)
    half = tables.members.columns[splits(trial.cached(views.released).cohort)["halves"]]
    parts = list(half), list(tables.members.columns.difference(half))
    return _searched(trial, [LinkabilityEvaluator(**_sides(tables), aux_cols=parts)])


def attribute_inference(trial: Trial) -> MetricValue:
    """The worst of a few secrets: the sensitive columns first, and the hardest to guess."""
    from anonymeter.evaluators import InferenceEvaluator

    tables, cohort = trial.cached(_tables), trial.cached(views.released).cohort
    if len(cohort.scales) < 2:
        raise NotApplicable("A single column leaves nothing to infer it from.")
    columns, names = [scale.column for scale in cohort.scales], list(tables.members)
    ranked = sorted(
        range(len(names)), key=lambda j: (columns[j].role != "sensitive", cohort.shares[j].max())
    )
    evaluators = [
        InferenceEvaluator(
            **_sides(tables),
            aux_cols=names[:j] + names[j + 1 :],
            secret=names[j],
            regression=not columns[j].is_categorical,
        )
        for j in ranked[:_SECRETS]
    ]
    return _searched(trial, evaluators)


def singling_out_univariate(trial: Trial) -> MetricValue:
    """The library lists lone values in an order that no seed fixes, so it gets few enough to try
    them all: the others are blanked. It also asks for each end of a scale.
    """

    def lone(rows: pd.DataFrame) -> np.ndarray:
        return np.column_stack([~rows[name].duplicated(keep=False) for name in rows])

    rows = trial.cached(_tables).synthetic.drop_duplicates()
    cells = lone(rows)
    rows = rows.mask(cells & (cells.cumsum().reshape(cells.shape) > _LONE_VALUES), None)
    rows = rows.drop_duplicates()
    numbers = rows.select_dtypes("number")
    ends = sum(int((numbers.eq(end).sum() == 1).sum()) for end in (numbers.min(), numbers.max()))
    return _singled_out(trial, "univariate", rows, max(int(lone(rows).sum()) + ends, 1))


def singling_out_multivariate(trial: Trial) -> MetricValue:
    return _singled_out(trial, "multivariate", trial.cached(_tables).synthetic, _QUERIES)


def _searched(trial: Trial, evaluators: list[Any]) -> MetricValue:
    """The risk of the attack that is furthest ahead of its control."""
    _compile_once()
    results = [evaluator.evaluate(n_jobs=1).results() for evaluator in evaluators]
    worst = max(results, key=lambda found: found.attack_rate.value - found.control_rate.value)
    return _summed(trial, [worst])


def _singled_out(trial: Trial, mode: str, synthetic: pd.DataFrame, queries: int) -> MetricValue:
    """The same queries on each of a few folds of the members, whose risks add up.

    The library's correction for a smaller control is biased, so each fold has the control's size.
    """
    import polars
    from anonymeter.evaluators import SinglingOutEvaluator
    from anonymeter.stats.confidence import EvaluationResults

    # Set against the file itself, the evaluator hands over all its queries.
    asked = SinglingOutEvaluator(
        ori=synthetic,
        syn=synthetic,
        n_attacks=queries,
        n_cols=min(_QUERY_COLUMNS, synthetic.shape[1]),
        max_attempts=_ATTEMPTS,
        seed=trial.split.seed,
    ).evaluate(mode)
    matches = [query.sum().alias(str(place)) for place, query in enumerate(asked.queries())]
    if not matches:  # the library would call that no risk
        raise NotApplicable("No query of this kind isolates a synthetic row.")
    tables = trial.cached(_tables)
    folds = int(np.clip(round(len(tables.members) / len(tables.control)), 1, _FOLDS))
    sides = [tables.control, *(tables.members[fold::folds] for fold in range(folds))]
    sides = [side.head(_FOLD_PATIENTS).drop_duplicates() for side in sides]
    control, *members = (
        polars.DataFrame(side.head(min(map(len, sides)))).select(matches).row(0).count(1)
        for side in sides
    )
    return _summed(trial, [EvaluationResults(queries, found, 0, control) for found in members])


def _summed(trial: Trial, results: list[Any]) -> MetricValue:
    risk = min(float(sum(found.risk().value for found in results)), 1)
    rates = {
        "attack": float(np.mean([found.attack_rate.value for found in results])),
        "control": float(results[0].control_rate.value),
    }
    return MetricValue(risk, 1 - risk, rates, _FILE_ROWS if len(trial.rows) > _FILE_ROWS else None)


def _sides(tables: _Tables) -> dict[str, pd.DataFrame | int]:
    """Every row given is attacked, so the library's unseeded draw of targets changes nothing."""
    count = min(_TARGETS, len(tables.members), len(tables.control))
    return {
        "ori": tables.members.head(count),
        "control": tables.control.head(count),
        "syn": tables.synthetic,
        "n_attacks": count,
    }


def _tables(trial: Trial) -> _Tables:
    view = trial.cached(views.released)
    cohort, patients = view.cohort, view.cohort.cached(attack_targets.everyone)
    shuffled = np.random.default_rng(cohort.seed).permutation(view.synthetic.values)[:_FILE_ROWS]
    values = np.vstack([cohort.rows.values[patients.rows[patients.starts]], shuffled])
    columns = {}
    for j, scale in enumerate(cohort.scales):
        cells = pd.Series(values[:, j])
        if scale.column.is_categorical:
            columns[f"c{j}"] = cells.fillna(-2).astype(int).astype(str)
        else:
            # To the library two missing values differ, and any negative guess is right.
            cells -= cells.min() if scale.column.is_temporal else min(cells.min(), 0)
            columns[f"c{j}"] = cells.fillna(np.nan_to_num(1.5 * cells.max()) + 1)
    real, synthetic = (
        pd.DataFrame(columns)[part] for part in np.s_[: -len(shuffled), -len(shuffled) :]
    )
    return _Tables(real[patients.member], real[~patients.member], synthetic)


@cache
def _compile_once() -> None:
    """Let workers and later runs share the compiled search, through numba's cache."""
    from anonymeter.neighbors import mixed_types_kneighbors

    mixed_types_kneighbors._nearest_neighbors.enable_caching()
