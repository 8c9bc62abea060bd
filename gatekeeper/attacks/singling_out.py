"""Singling out: a description read off the file that fits exactly one real patient.

The attack is Anonymeter's (Giomi et al. 2023): keep the queries that isolate one synthetic row,
and try them on real rows. Its correction for a smaller control set is biased, so the queries run
on members and non-members together, and the risk is in whom they isolate.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.attacks import attack_targets
from gatekeeper.attacks.encoding import FIRST, EncodedCohort
from gatekeeper.attacks.views import View, distinct
from gatekeeper.core.measurement import Finding
from gatekeeper.measuring.intervals import Statistic, advantage, worst_of

_QUERIES, _ATTEMPTS = 500, 2_000
_WIDTHS = (3, 6, 12)  # Anonymeter's three columns, and more where three isolate too few rows
_ORDERS = 4
_BINS = 8


@dataclass(frozen=True, eq=False)
class Isolations:
    queries: int
    rows: np.ndarray  # the real row that each successful query isolated

    def risk(self, cohort: EncodedCohort) -> Statistic:
        """The share of queries that isolate a member, beyond what non-members' rate predicts."""
        hits = np.bincount(cohort.patients[self.rows], minlength=len(cohort.member))
        # Judged by row, so that patients with more rows are expected to draw more hits.
        rows = np.bincount(cohort.patients)
        inside, outside = rows[cohort.member].sum(), rows[~cohort.member].sum()
        weights = np.where(cohort.member, 1, -inside / outside) / max(self.queries, 1)
        spread = ((hits - rows * hits.sum() / rows.sum()) ** 2).sum() + 1
        error = np.sqrt(spread * inside / outside) / max(self.queries, 1)
        return Statistic(float(hits @ weights), float(error))


def singling_out(view: View, alpha: float) -> Finding:
    """The share of members who are isolated, minus the share of non-members."""
    cohort = view.cohort
    panel = cohort.cached(attack_targets.everyone)

    def isolated(rows: np.ndarray) -> np.ndarray:
        return panel.worst(np.isin(panel.rows, rows))

    by_column = view.cached(univariate)
    rng = np.random.default_rng(cohort.seed)
    narrowed = [isolated(_narrow_down(view, rng)) for _ in range(_ORDERS)]
    estimates = {
        "univariate": advantage(isolated(np.hstack([i.rows for i in by_column])), panel.member),
        "multivariate": advantage(np.mean(narrowed, axis=0), panel.member),
    }
    # Anonymeter's own multivariate queries keep hitting the same few extreme patients.
    short = view.cached(multivariate).risk(cohort)
    interval = worst_of(list(estimates.values()), alpha, no_risk=0, supporting=[short])
    risks = np.array([advantage(isolated(i.rows), panel.member).value for i in by_column])
    return Finding(
        rule="singling_out",
        **vars(interval),
        patients=len(panel.member),
        drivers=tuple(cohort.names[j] for j in np.argsort(-risks)[:3] if risks[j] > 0),
        parts={name: e.value for name, e in (estimates | {"short_queries": short}).items()},
    )


def univariate(view: View) -> list[Isolations]:
    """By column, all of Anonymeter's queries: a value that occurs once, or a lone extreme."""
    cohort, synthetic = view.cohort, view.cached(distinct)
    found = []
    for j, scale in enumerate(cohort.scales):
        real, cells = cohort.rows.values[:, j], synthetic.values[:, j]
        values, counts = np.unique(cells, return_counts=True)
        lone = pd.Index(values[counts == 1])
        answers = [lone.get_indexer(real)]
        numbers = np.flatnonzero(~np.isnan(values))
        if not scale.column.is_categorical and len(numbers):
            for end, beyond in ((numbers[0], np.less_equal), (numbers[-1], np.greater_equal)):
                if counts[end] == 1:
                    answers.append(np.where(beyond(real, values[end]), 0, -1))
        rows = np.hstack([_sole_answers(cohort, answer) for answer in answers])
        found.append(Isolations(len(lone) + len(answers) - 1, rows))
    return found


def multivariate(view: View) -> Isolations:
    """Anonymeter's queries: some of a synthetic row's labels, and its numbers "or more extreme"."""
    cohort, synthetic = view.cohort, view.cached(distinct)
    rng = np.random.default_rng(cohort.seed)
    fake, real = Conditions(view, synthetic.values), Conditions(view, cohort.rows.values)
    columns = len(cohort.scales)
    queries: set[tuple[tuple[int, float], ...]] = set()
    for width in _WIDTHS:
        records = np.nan_to_num(
            synthetic.values[rng.integers(len(synthetic), size=_ATTEMPTS)], nan=np.inf
        )
        choices = np.sort(rng.random((_ATTEMPTS, columns)).argsort(axis=1)[:, :width], axis=1)
        for record, chosen in zip(records.tolist(), choices.tolist(), strict=True):
            query = tuple((j, record[j]) for j in chosen)
            if len(queries) < _QUERIES and np.count_nonzero(fake.hold(query)) == 1:
                queries.add(query)
        if len(queries) >= _QUERIES / 10:
            break
    answers = (np.flatnonzero(real.hold(query)) for query in sorted(queries))
    # Rows are sorted by patient, so the first and the last tell whether there is only one.
    rows = [a[0] for a in answers if len(a) and cohort.patients[a[0]] == cohort.patients[a[-1]]]
    return Isolations(len(queries), np.array(rows, int))


class Conditions:
    """Which of some rows meet a query. In a query, infinity stands for a gap."""

    def __init__(self, view: View, values: np.ndarray) -> None:
        self._columns = np.ascontiguousarray(values.T)
        self._labelled = [scale.column.is_categorical for scale in view.cohort.scales]
        self._medians = pd.DataFrame(view.cached(distinct).values).median().tolist()

    def hold(self, query: tuple[tuple[int, float], ...]) -> np.ndarray:
        met = self._holds(*query[0])
        for position, value in query[1:]:
            met &= self._holds(position, value)
        return met

    def _holds(self, position: int, value: float) -> np.ndarray:
        cells = self._columns[position]
        if value == np.inf:
            return np.isnan(cells)
        if self._labelled[position]:
            return cells == value
        return cells >= value if value > self._medians[position] else cells <= value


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
            cells = _bands(cohort, j)[levels[active]]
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


def _bands(cohort: EncodedCohort, position: int) -> np.ndarray:
    shares = cohort.shares(position)
    bands = np.arange(len(shares))
    if len(cohort.scales[position].points):
        middles = np.cumsum(shares[FIRST:]) - shares[FIRST:] / 2
        bands[FIRST:] = FIRST + (middles * _BINS).astype(int)
    return bands


def _sole_answers(cohort: EncodedCohort, answers: np.ndarray) -> np.ndarray:
    """A row for each query that only one patient meets. `answers` has each row's query, or -1."""
    rows = np.flatnonzero(answers >= 0)
    _, first = np.unique(answers[rows], return_index=True)
    _, last = np.unique(answers[rows][::-1], return_index=True)
    first, last = rows[first], rows[::-1][last]
    return first[cohort.patients[first] == cohort.patients[last]]
