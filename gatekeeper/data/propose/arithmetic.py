"""Columns that are computed from others: totals, durations, ages, ratios and the BMI."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from gatekeeper.core.clinical_rules import Derived
from gatekeeper.data.propose.rule_search import RuleSearch
from gatekeeper.data.rules.checking import evaluate

# Each formula, with whether its result, `a` and `b` are dates. `a` is sought only among the
# result's closest correlates, which keeps the search quadratic in the number of columns.
_FORMULAS = (
    ("a + b", (True, True, False)),
    ("b - a", (False, True, True)),
    ("(b - a) * 24", (False, True, True)),
    ("(b - a) / 365.25", (False, True, True)),
    ("a + b", (False, False, False)),
    ("a * b", (False, False, False)),
    ("a / b ** 2", (False, False, False)),
    ("a / (b / 100) ** 2", (False, False, False)),
    ("a / b", (False, False, False)),
)
_CORRELATES = 4
_PROBES = 32  # rows on which a formula is tried before the whole table is
_MOST_TRIED = 12  # on the whole table, for each column
_TERMS = "abcdefghijklmnopqrstuvwxyz"


def derived_columns(search: RuleSearch) -> list[Derived]:
    sample = search.sample(2000)
    present = np.abs(sample) < 1e100  # so that squares and their sums stay finite
    filled = np.where(present, sample, 0)
    means = filled.sum(axis=1) / np.maximum(present.sum(axis=1), 1)
    centred = np.where(present, sample - means[:, None], 0)
    covariance = centred @ centred.T
    found: list[Derived] = []
    # Dates first: `discharge = admission + stay` says the same as `stay = discharge - admission`.
    for result in np.lexsort((-covariance.diagonal(), ~search.temporal)):
        tried = chain(
            _totals(search, covariance, result), _pairs(search, sample, covariance, result)
        )
        for _, rule in zip(range(_MOST_TRIED), tried, strict=False):
            if not _restates(rule, found) and search.supports(rule):
                found.append(rule)
                break
    return found


def _restates(rule: Derived, found: list[Derived]) -> bool:
    return any(set(other.names) <= set(rule.names) for other in found)


def _totals(search: RuleSearch, covariance: np.ndarray, result: int) -> Iterator[Derived]:
    """A copy, or a sum of any length: keep taking off the column that leaves the least variance."""
    variances, shared = covariance.diagonal(), covariance[result].copy()
    free = search.temporal == search.temporal[result]
    free[result] = False
    left = variances[result]
    terms: list[str] = []
    while len(terms) < len(_TERMS):
        gains = np.where(free, 2 * shared - variances, 0)
        if gains[best := int(gains.argmax())] <= 0:
            break
        terms.append(search.names[best])
        left, shared, free[best] = left - gains[best], shared - covariance[best], False
    # Gaps leave some variance over even where the sum is exact.
    if terms and left < 0.3 * variances[result]:
        inputs = dict(zip(_TERMS, terms, strict=False))
        yield Derived(column=search.names[result], formula=" + ".join(inputs), inputs=inputs)


def _pairs(
    search: RuleSearch, sample: np.ndarray, covariance: np.ndarray, result: int
) -> Iterator[Derived]:
    names, temporal = search.names, search.temporal
    closeness = np.abs(covariance[result]) / np.sqrt(covariance.diagonal() + 1e-300)
    # A duration hardly correlates with its dates, but a table has few dates: all are tried.
    nearest = np.argsort(-closeness)[: _CORRELATES + 1]
    for a in dict.fromkeys([*nearest, *np.flatnonzero(temporal)[:30]]):
        probes = np.flatnonzero(np.isfinite(sample[result] + sample[a]))[:_PROBES]
        wanted, lines = sample[result, probes], sample[:, probes]
        if a == result or len(probes) < 5:
            continue
        digit = next(
            (10.0**-d for d in range(6) if np.allclose(wanted, wanted.round(d), 0, 1e-9)), 1e-5
        )
        for formula, (dated, a_dated, b_dated) in _FORMULAS:
            if (temporal[result], temporal[a]) != (dated, a_dated):
                continue
            errors = np.abs(evaluate(formula, {"a": lines[a], "b": lines}) - wanted)
            close = errors < 0.999 * digit
            fits = (close | np.isnan(errors)).all(axis=1) & (close.sum(axis=1) >= 5)
            for b in np.flatnonzero(fits & (temporal == b_dated)):
                if b not in (a, result):
                    inputs = {"a": names[a], "b": names[b]}
                    yield Derived(column=names[result], formula=formula, inputs=inputs)
