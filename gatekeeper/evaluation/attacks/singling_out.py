"""Singling out: a description read off the file that fits exactly one real patient.

The idea is Anonymeter's (Giomi et al. 2023): keep the queries that isolate one synthetic row, and
try them on real rows. The library counts queries, and the rule needs patients. So here every such
query runs on members and non-members together, and the risk is in whom they isolate.
"""

import numpy as np
import pandas as pd

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks import attack_targets
from gatekeeper.evaluation.attacks.views import View, distinct
from gatekeeper.evaluation.encoding import EncodedCohort
from gatekeeper.evaluation.intervals import advantage, worst_of

_ORDERS = 4
_BINS = 8


def singling_out(view: View, alpha: float) -> Finding:
    """The share of members who are isolated, minus the share of non-members."""
    cohort = view.cohort
    panel = cohort.cached(attack_targets.everyone)

    def isolated(rows: np.ndarray) -> np.ndarray:
        return panel.worst(np.isin(panel.rows, rows))

    by_column = [isolated(_lone_values(view, j)) for j in range(len(cohort.scales))]
    rng = np.random.default_rng(cohort.seed)
    narrowed = [isolated(_narrow_down(view, rng)) for _ in range(_ORDERS)]
    estimates = {
        "univariate": advantage(np.any(by_column, axis=0), panel.member),
        "multivariate": advantage(np.mean(narrowed, axis=0), panel.member),
    }
    risks = np.array([advantage(hit, panel.member).value for hit in by_column])
    return Finding(
        rule="singling_out",
        **vars(worst_of(list(estimates.values()), alpha, no_risk=0)),
        patients=len(panel.member),
        drivers=tuple(cohort.names[j] for j in np.argsort(-risks)[:3] if risks[j] > 0),
        parts={name: estimate.value for name, estimate in estimates.items()},
    )


def _lone_values(view: View, position: int) -> np.ndarray:
    """The real rows isolated by a value that occurs once in a column of the file."""
    values, counts = np.unique(view.cached(distinct).values[:, position], return_counts=True)
    answers = pd.Index(values[counts == 1]).get_indexer(view.cohort.rows.values[:, position])
    return _sole_answers(view.cohort, answers)


def _narrow_down(view: View, rng: np.random.Generator) -> np.ndarray:
    """The real rows isolated by one query a synthetic row, which grows until it fits no other.

    It takes the columns in random order: labels and bands first, and then exact values.
    """
    cohort, synthetic = view.cohort, view.cached(distinct)
    count = len(cohort.rows)
    active = np.arange(count + len(synthetic))
    groups = np.zeros(len(active), np.int64)
    answers = np.full(count, -1)
    order = rng.permutation(len(cohort.scales))
    for step, j in enumerate([*order, *order]):
        if step < len(order):
            levels = np.concatenate([cohort.rows.levels[:, j], synthetic.levels[:, j]])
            cells = cohort.bands(j, _BINS)[levels[active]]
        else:
            values = np.concatenate([cohort.rows.values[:, j], synthetic.values[:, j]])
            cells = pd.factorize(values[active])[0] + 1
        groups = pd.factorize(groups * (cells.max() + 1) + cells)[0]
        fits = np.bincount(groups[active >= count], minlength=groups.max() + 1)[groups]
        done = (fits == 1) & (active < count)
        answers[active[done]] = answers.max() + 1 + groups[done]
        active, groups = active[fits > 1], groups[fits > 1]
        if not len(active):
            break
    return _sole_answers(cohort, answers)


def _sole_answers(cohort: EncodedCohort, answers: np.ndarray) -> np.ndarray:
    """A row for each query that only one patient meets. `answers` has each row's query, or -1."""
    rows = np.flatnonzero(answers >= 0)
    _, first = np.unique(answers[rows], return_index=True)
    _, last = np.unique(answers[rows][::-1], return_index=True)
    first, last = rows[first], rows[::-1][last]
    return first[cohort.patients[first] == cohort.patients[last]]
