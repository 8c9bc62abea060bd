"""Columns that are never negative or never exceed another, and the day on which a study closes."""

from collections.abc import Sequence
from datetime import date, timedelta
from itertools import permutations

import numpy as np

from gatekeeper.cohort.clean import DAY
from gatekeeper.cohort.rules.checking import DAYS_IN
from gatekeeper.core.clinical_rules import ClinicalRule, Order, Range
from gatekeeper.drafting.propose.arithmetic import are_years
from gatekeeper.drafting.propose.rule_search import MOST_OF_CHANCE, SMALLEST_CELL, RuleSearch
from gatekeeper.formats.column_names import hints

_MOST_TRIED = 1000
_SPANS = (1, 7, 30, 30.4375, 365, 365.25)  # the days in a follow-up's unit
_MOST_LEVELS = 10  # of a scale or a code, which needs no bound


def non_negative(search: RuleSearch) -> list[Range]:
    """Zero is the only bound proposed, since any other would be some patient's extreme."""
    return [
        Range(column=name, low=0)
        for (name, values), temporal in zip(search.numbers.items(), search.temporal, strict=True)
        if not temporal
        and np.nanmin(values) >= 0
        and len(np.unique(values)) > _MOST_LEVELS
        and np.nanmean(values) < 2 * np.nanstd(values)  # near enough for a model to cross it
        and np.isfinite(values[search.independent]).sum() >= 2 * search.needed
    ]


def closing_dates(search: RuleSearch, known: Sequence[ClinicalRule]) -> list[Range]:
    """Return a bound on each entry plus follow-up that unrelated columns would often pass."""
    sample, names = search.sample(2000), search.names
    if len(names) < 2:
        return []
    found: dict[str, tuple[float, Range]] = {}
    dated = search.temporal | [are_years(search.numbers[name]) for name in names]
    spans = ~dated & [np.nanmin(search.numbers[name]) >= 0 for name in names]
    spans &= [len(np.unique(line[np.isfinite(line)])) > _MOST_LEVELS for line in sample]
    for entry, span in permutations(np.flatnonzero(dated | spans), 2):
        pair, both = (names[entry], names[span]), np.isfinite(sample[entry] + sample[span])
        if not spans[span] or both.sum() < 100 or (spans[entry] and entry > span):
            continue
        if any(set(pair) <= set(rule.names) for rule in known) or hints(pair[0], "birth"):
            continue
        first, second = sample[entry, both], sample[span, both]
        if (first - first.mean()) @ (second - second.mean()) >= 0:
            continue
        year = 1 if search.temporal[entry] else DAYS_IN["years"]
        units = [round(days / year, 8) for days in _SPANS] if dated[entry] else [1.0]
        passed = {
            times: np.mean(first + times * np.roll(second, 1) > (first + times * second).max())
            for times in units
        }
        times = max(passed, key=passed.__getitem__)
        if passed[times] >= 0.02 and (rule := _closing(search, entry, span, times, dated[entry])):
            found[pair[1]] = max(
                found.get(pair[1], (0, rule)), (passed[times], rule), key=lambda s: s[0]
            )
    return [rule for _, rule in found.values()]


def _closing(search: RuleSearch, entry: int, span: int, times: float, dated: bool) -> Range | None:
    """The bound is the end of a day, a month or a year in which many patients' follow-up ends."""
    name, plus, temporal = search.names[entry], search.names[span], search.temporal[entry]
    ends = np.round(
        search.numbers[name] / (DAY if temporal else 1) + times * search.numbers[plus], 6
    )
    ends, patients = ends[np.isfinite(ends)], search.patients[np.isfinite(ends)]
    if temporal:
        days = np.floor(ends).clip(-100_000, 100_000).astype(np.int64).astype("M8[D]")
        periods = [days.astype(f"M8[{unit}]") for unit in "DMY"]
        bounds = [(each.max() + 1).astype("M8[D]").item() - timedelta(1) for each in periods]
    else:
        periods = [ends, np.ceil(ends)] if dated else [ends]
        bounds = [float(each.max()) for each in periods]
    high: date | float
    for each, high in zip(periods, bounds, strict=True):
        if len(set(patients[each == each.max()])) >= SMALLEST_CELL:
            return search.supported(Range(column=name, plus=plus, times=times, high=high))
    return None


def orders(search: RuleSearch) -> list[Order]:
    sample, names = search.sample(1000), search.names
    unrelated = np.roll(sample, 1, axis=1)
    pairs = []
    for first, values in enumerate(sample):
        # A time on the day of a plain date is not after it.
        earliest = np.floor(values) if search.temporal[first] else values
        chance = (values > unrelated).sum(axis=1)
        holds = (earliest > sample).sum(axis=1) <= 2 * MOST_OF_CHANCE * chance
        holds &= search.temporal == search.temporal[first]
        by_chance = chance[holds]
        pairs += [
            (int(count), names[first], names[second])
            for count, second in zip(by_chance, np.flatnonzero(holds), strict=True)
            if count >= 5 and second != first
        ]
    tried = [Order(first=a, second=b) for _, a, b in sorted(pairs, reverse=True)[:_MOST_TRIED]]
    supported = (search.supported(rule) for rule in tried if not _near_copies(rule, search))
    found = [rule for rule in supported if rule]
    held = {rule.names for rule in found}
    # a ≤ c follows from a ≤ b ≤ c, unless b can be missing or is a copy of either.
    complete = [name for name in names if np.isfinite(search.numbers[name]).all()]
    strict = {(a, b) for a, b in held if (b, a) not in held}
    return [
        rule
        for rule in found
        if not any((rule.first, b) in strict and (b, rule.second) in strict for b in complete)
    ]


def _near_copies(rule: Order, search: RuleSearch) -> bool:
    """Where two columns all but always agree, the side on which a few slips fall is chance."""
    first, second = (search.numbers[name] for name in rule.names)
    return 0 < (first < second).sum() < search.needed
