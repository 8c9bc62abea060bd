"""Columns that are computed from others: totals, durations, ages, ratios and the BMI."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from gatekeeper.cohort.rules.checking import evaluate
from gatekeeper.core.clinical_rules import Derived
from gatekeeper.drafting.propose.rule_search import RuleSearch

# Each formula, with whether its result, `a` and `b` are dates. `a` is sought only among the
# result's closest correlates, which keeps the search quadratic in the number of columns.
_FORMULAS = (
    ("a + b", (True, True, False)),
    ("b - a", (False, True, True)),
    ("(b - a) * 24", (False, True, True)),
    ("(b - a) * 1440", (False, True, True)),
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
_WHOLES = (1, 100, 1000, 24, 1440)  # shares of these are often rounded one by one
_TERMS = "abcdefghijklmnopqrstuvwxyz"


def derived_columns(search: RuleSearch) -> list[Derived]:
    sample = search.sample(2000)
    present = np.abs(sample) < 1e100  # so that squares and their sums stay finite
    filled = np.where(present, sample, 0)
    means = filled.sum(axis=1) / np.maximum(present.sum(axis=1), 1)
    centred = np.where(present, sample - means[:, None], 0)
    covariance = centred @ centred.T
    precision = _precision(search, covariance, sample.shape[1])
    found: list[Derived] = []
    # Dates first: `discharge = admission + stay` says the same as `stay = discharge - admission`.
    for result in np.lexsort((-covariance.diagonal(), ~search.temporal)):
        tried = chain(
            _totals(search, covariance, result),
            _pairs(search, sample, covariance, result),
            _parts(search, precision, result),
        )
        for _, rule in zip(range(_MOST_TRIED), tried, strict=False):
            if not _restates(rule, found) and (supported := search.supported(rule)):
                found.append(supported)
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


def _precision(search: RuleSearch, covariance: np.ndarray, rows: int) -> np.ndarray | None:
    """The inverse covariance, whose lines hold each number's regression on all the others."""
    if not 0 < 3 * len(covariance) <= rows:
        return None
    kept = ~search.temporal & (covariance.diagonal() > 0)
    scales = np.where(kept, 1 / np.sqrt(covariance.diagonal() + 1e-300), 0)
    correlation = covariance * scales * scales[:, None] + 1e-7 * np.eye(len(kept))
    precision: np.ndarray = np.linalg.inv(correlation) * scales * scales[:, None]
    return precision


def _parts(search: RuleSearch, precision: np.ndarray | None, result: int) -> Iterator[Derived]:
    """A sum with signs and a constant, such as the share that four others leave of 100."""
    if precision is None or not precision[result, result]:
        return
    weights = -precision[result] / precision[result, result]
    partial = precision[result] ** 2 / (precision[result, result] * precision.diagonal() + 1e-300)
    terms = np.flatnonzero((np.abs(np.abs(weights) - 1) < 0.4) & (partial > 0.02))
    terms = terms[terms != result]
    terms = terms[np.argsort(-np.sign(weights[terms]), kind="stable")]
    if not 0 < len(terms) <= len(_TERMS):
        return
    name, signs = search.names[result], np.sign(weights[terms])
    inputs = dict(zip(_TERMS, (search.names[term] for term in terms), strict=False))
    rest = search.numbers[name] - signs @ [search.numbers[other] for other in inputs.values()]
    values, rest = search.numbers[name][np.isfinite(rest)], rest[np.isfinite(rest)]
    if len(rest) < search.needed:
        return
    constant = round(float(np.median(rest)), 4)
    formula = " ".join(f"{'+' if s > 0 else '-'} {t}" for s, t in zip(signs, inputs, strict=True))
    formula = f"{constant:.15g} {formula}" if constant else formula.removeprefix("+ ")
    yield Derived(column=name, formula=formula, inputs=inputs)
    if constant in _WHOLES and (signs < 0).all():
        tolerance = round(_last_digit(values) * ((len(terms) + 1) // 2), 6)
        yield Derived(column=name, formula=formula, inputs=inputs, tolerance=tolerance)


def _last_digit(values: np.ndarray) -> float:
    return next((10.0**-d for d in range(6) if np.allclose(values, values.round(d), 0, 1e-9)), 1e-5)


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
        digit = _last_digit(wanted)
        for formula, (dated, a_dated, b_dated) in _FORMULAS:
            if (temporal[result], temporal[a]) != (dated, a_dated):
                continue
            errors = np.abs(evaluate(formula, {"a": lines[a], "b": lines}) - wanted)
            close = errors < 0.999 * digit
            misses = (~close & ~np.isnan(errors)).sum(axis=1)
            fits = (misses <= close.sum(axis=1) // 15) & (close.sum(axis=1) >= 5)
            for b in sorted(np.flatnonzero(fits & (temporal == b_dated)), key=misses.__getitem__):
                if b not in (a, result):
                    inputs = {"a": names[a], "b": names[b]}
                    yield Derived(column=names[result], formula=formula, inputs=inputs)
