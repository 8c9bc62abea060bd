"""Columns that are computed from others: totals, durations, ages, ratios and the BMI."""

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, islice, product

import numpy as np

from gatekeeper.cohort.clean import DAY
from gatekeeper.cohort.rules.checking import DAYS_IN, evaluate
from gatekeeper.core.clinical_rules import Age, ClinicalRule, Derived, Equal
from gatekeeper.drafting.propose.labels import conditions, groups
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
    ("a - b", (False, False, False)),
    ("a * b", (False, False, False)),
    ("a / b ** 2", (False, False, False)),
    ("a / (b / 100) ** 2", (False, False, False)),
    ("a / b", (False, False, False)),
)
_CORRELATES = 4
_PROBES = 32  # rows on which a formula is tried before the whole table is
_MOST_TRIED = 12  # on the whole table, for each column
_WHOLES = (1, 100, 1000, 24, 1440)  # shares of these are often rounded one by one
_LEAST_GROUP = 0.02  # of the rows, for a formula that holds in these alone
_MOST_GROUPS = 30  # that are searched, the likeliest first
_MOST_DATES = 30
_TERMS = "abcdefghijklmnopqrstuvwxyz"


def ages(search: RuleSearch) -> list[Age]:
    """Return a rule for each column that counts the years, months or days between two others.

    Either of those may be just a year.
    """
    sample, found = search.sample(500), list[Age]()
    years = {
        place: line / DAYS_IN["years"] + 1970 if search.temporal[place] else line + 0.5
        for place, line in enumerate(sample)
        if search.temporal[place] or are_years(search.numbers[search.names[place]])
    }
    dates = list(years)[:_MOST_DATES]
    counts = [place for place in range(len(sample)) if place not in years]
    for (born, at), (unit, days) in product(product(dates, dates), DAYS_IN.items()):
        columns = [search.schema.column(search.names[place]) for place in (born, at)]
        # Between two exact dates, a formula gives days, and any age that has decimals.
        exact = all(column.is_temporal and column.period in (None, "day") for column in columns)
        if born == at or (exact and unit == "days"):
            continue
        off = np.abs(sample[counts] * days / DAYS_IN["years"] - (years[at] - years[born]))
        near, known = (off < 2.5).sum(axis=1), np.isfinite(off).sum(axis=1)
        for place in np.flatnonzero((near >= search.needed) & (near >= 0.8 * known)):
            name = search.names[counts[place]]
            if any(rule.column == name for rule in found) or (
                exact and search.schema.column(name).type != "integer"
            ):
                continue
            rule = Age.model_validate(
                {"column": name, "born": columns[0].name, "at": columns[1].name, "unit": unit}
            )
            tried = (rule, rule.model_copy(update={"rounded": True}))
            found += list(filter(None, map(search.supported, tried)))[:1]
    return found


def are_years(values: np.ndarray) -> bool:
    return bool(np.nanmin(values) >= 1850 and np.nanmax(values) <= 2100)


def derived_columns(
    search: RuleSearch, known: Sequence[ClinicalRule], among: Sequence[str] | None = None
) -> list[Derived]:
    """Return the formulas that hold in all rows, for the results `among` or for any."""
    sample = search.sample(2000)
    covariance = _covariance(sample)
    precision = _precision(covariance, sample.shape[1])
    found: list[Derived] = []
    # Dates first: `discharge = admission + stay` says the same as `stay = discharge - admission`.
    for result in np.lexsort((-covariance.diagonal(), ~search.temporal)):
        if among is not None and search.names[result] not in among:
            continue
        tried = chain(
            _totals(search, covariance, result),
            _pairs(search, sample, covariance, result),
            _parts(search, precision, result),
            _multiples(search, sample, covariance, result),
        )
        for rule in islice(tried, _MOST_TRIED):
            if not _restates(rule, [*known, *found]) and (supported := search.supported(rule)):
                found.append(supported)
                break
    return found


def derived_under_conditions(search: RuleSearch, known: Sequence[ClinicalRule]) -> list[Derived]:
    """Return the formulas that hold only where another column has certain values."""
    found: dict[frozenset[str], list[tuple[int, str, str, Derived]]] = {}
    for given, value, rows, results in _tight_groups(search):
        for rule in derived_columns(search.among(rows), known, results):
            if given not in rule.names:
                found.setdefault(frozenset(rule.names), []).append((len(rows), given, value, rule))
    rules = []
    for alike in found.values():
        # The widest condition explains the others, which are mostly parts of it.
        given = max(alike, key=lambda one: sum(n for n, g, *_ in alike if g == one[1]))[1]
        values: dict[Hashable, list[tuple[str, Derived]]] = {}
        for _, _, value, rule in (one for one in alike if one[1] == given):
            values.setdefault((rule.equation, rule.tolerance), []).append((value, rule))
        for same in values.values():
            condition = {"given": given, "values": tuple(value for value, _ in same)}
            nearly = any(rule.nearly for _, rule in same)
            rules.append(same[0][1].model_copy(update=condition | {"nearly": nearly}))
    return rules


def _tight_groups(search: RuleSearch) -> list[tuple[str, str, np.ndarray, list[str]]]:
    """Groups of rows in which the other numbers settle some columns far better than overall."""
    if len(search.names) < 2:
        return []
    numbers = np.array(list(search.numbers.values()))
    overall, found = _unexplained(numbers[:, :2000]), []
    fewest = max(3 * search.needed, _LEAST_GROUP * len(search.rows))
    for place, given in enumerate(search.schema.names):
        keys = conditions(search, place)
        for key, rows in groups(search, place, keys):
            if fewest <= len(rows) < len(search.rows):
                left = _unexplained(numbers[:, rows[:2000]])
                tight = np.flatnonzero((left < 0.25) & (left < overall / 2))
                results = [search.names[result] for result in tight]
                found += [(left[tight].min(), given, keys[key], rows, results)] if results else []
    found.sort(key=lambda group: (round(group[0], 2), -len(group[3])))
    return [group[1:] for group in found[:_MOST_GROUPS]]


def _unexplained(sample: np.ndarray) -> np.ndarray:
    """The share of each line's variance that its closest one, or all others together, leave."""
    covariance = _covariance(sample)
    varies, scales = covariance.diagonal() > 1e-12, _scales(covariance, 1e-12)
    squares = (covariance * scales * scales[:, None]) ** 2
    left: np.ndarray = 1 - (squares - np.diag(squares.diagonal())).max(axis=1)
    if (precision := _precision(covariance, sample.shape[1])) is not None:
        left = 1 / np.maximum(precision.diagonal() * covariance.diagonal(), 1)
    return np.where(varies, left, 1)


def _covariance(sample: np.ndarray) -> np.ndarray:
    present = np.abs(sample) < 1e100  # so that squares and their sums stay finite
    means = np.where(present, sample, 0).sum(axis=1) / np.maximum(present.sum(axis=1), 1)
    centred = np.where(present, sample - means[:, None], 0)
    covariance: np.ndarray = centred @ centred.T
    return covariance


def _scales(covariance: np.ndarray, least: float = 0) -> np.ndarray:
    """The inverse standard deviations, with 0 for a line that does not vary."""
    return np.where(covariance.diagonal() > least, 1 / np.sqrt(covariance.diagonal() + 1e-300), 0)


def _restates(rule: Derived, found: Sequence[ClinicalRule]) -> bool:
    related = ({r.column, r.to} if isinstance(r, Equal) else set(r.names) for r in found)
    return any(names <= set(rule.names) for names in related)


def _multiples(
    search: RuleSearch, sample: np.ndarray, covariance: np.ndarray, result: int
) -> Iterator[Derived]:
    """Its closest correlate times a round factor, such as -1 or that between two units."""
    closeness = np.abs(covariance[result]) * _scales(covariance)
    closeness[result] = 0
    other = int(closeness.argmax())
    known = np.isfinite(sample[result] + sample[other])
    wanted, given = sample[result, known], sample[other, known]
    if search.temporal[[result, other]].any() or other == result or not given.any():
        return
    digit, factor = _last_digit(wanted), np.median(wanted[given != 0] / given[given != 0])
    for figure in (float(f"{factor:.{digits}g}") for digits in range(1, 7)):
        if figure and np.mean(np.abs(figure * given - wanted) < 0.501 * digit) > 0.95:
            formula = re.sub(r"^(-?)1 \* ", r"\1", f"{figure:.15g} * a")
            yield Derived(
                column=search.names[result], formula=formula, inputs={"a": search.names[other]}
            )
            return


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
    # Missing values leave some variance over even where the sum is exact.
    if terms and left < 0.3 * variances[result]:
        inputs = dict(zip(_TERMS, terms, strict=False))
        yield Derived(column=search.names[result], formula=" + ".join(inputs), inputs=inputs)


def _precision(covariance: np.ndarray, rows: int) -> np.ndarray | None:
    """The inverse covariance, whose lines hold each number's regression on all the others."""
    if not 0 < 3 * len(covariance) <= rows:
        return None
    scales = _scales(covariance)
    correlation = covariance * scales * scales[:, None] + 1e-7 * np.eye(len(scales))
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
    units = np.where(search.temporal, DAY, 1)
    lines = {n: search.numbers[search.names[n]] / units[n] for n in (result, *terms)}
    rest = lines[result] - signs @ [lines[term] for term in terms]
    values, rest = lines[result][np.isfinite(rest)], rest[np.isfinite(rest)]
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
    closeness = np.abs(covariance[result]) * _scales(covariance)
    # A duration hardly correlates with its dates, but a table has few dates: all are tried.
    nearest = np.argsort(-closeness)[: _CORRELATES + 1]
    for a in dict.fromkeys([*nearest, *np.flatnonzero(temporal)[:_MOST_DATES]]):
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
