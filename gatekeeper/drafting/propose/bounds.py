"""Columns that are never negative, and columns that never exceed another."""

import numpy as np

from gatekeeper.core.clinical_rules import Order, Range
from gatekeeper.drafting.propose.rule_search import MOST_OF_CHANCE, RuleSearch

_MOST_TRIED = 1000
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
    # a ≤ c follows from a ≤ b ≤ c, unless b can be a gap or is a copy of either.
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
