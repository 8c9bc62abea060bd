"""Columns that are equal unless something happened, as two follow-up times are without relapse."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gatekeeper.core.clinical_rules import Equal
from gatekeeper.drafting.propose.labels import conditions, groups
from gatekeeper.drafting.propose.rule_search import MOST_EXCEPTIONS, RuleSearch

_SEARCHED_ROWS = 1000
_MOST_PAIRS = 20
_LEAST_EXCESS = 0.05  # of the rows: ties beyond those of chance
_MOST_UNEQUAL = 0.05  # of the rows under the condition
_OF_THE_OTHER_ROWS = 0.1


def equalities(search: RuleSearch) -> list[Equal]:
    pairs = sorted(_often_equal(search), reverse=True)[:_MOST_PAIRS]
    if not pairs:
        return []
    every = (conditions(search, given) for given in range(len(search.schema.columns)))
    grouped = {
        name: [(keys[key], rows) for key, rows in groups(search, given, keys)]
        for given, (name, keys) in enumerate(zip(search.schema.names, every, strict=True))
        if keys
    }
    found = []
    for _, first, second in pairs:
        explained = [
            scored
            for given, labelled in grouped.items()
            if given not in (first, second)
            for scored in _explained(search, first, second, given, labelled)
        ]
        found += [max(explained, key=lambda scored: scored[0])[1]] if explained else []
    return found


def _often_equal(search: RuleSearch) -> Iterator[tuple[float, str, str]]:
    rows = search.rows[search.independent].head(_SEARCHED_ROWS)
    for sort in ((True, False), (False, True), (False, False)):
        names = [
            column.name
            for column in search.schema.columns
            if (column.is_categorical, column.is_temporal) == sort
            and rows[column.name].nunique() > (2 if column.is_categorical else 10)
        ]
        codes = pd.factorize(rows[names].to_numpy().ravel())[0].reshape(len(rows), len(names)).T
        for place, line in enumerate(codes):
            line, later = np.where(line < 0, -2, line), codes[place + 1 :]
            excess = (later == line).mean(axis=1) - (later == np.roll(line, 1)).mean(axis=1)
            for other in np.flatnonzero(excess >= _LEAST_EXCESS):
                # Two columns that are often both zero are not thereby equal.
                shared = line[later[other] == line]
                if np.bincount(shared).max() < 0.7 * len(shared):
                    yield float(excess[other]), names[place], names[place + 1 + other]


def _explained(
    search: RuleSearch, first: str, second: str, given: str, labelled: list[tuple[str, np.ndarray]]
) -> Iterator[tuple[int, Equal]]:
    """The rule, with the number of ties that it explains."""
    a, b = (search.rows[name].to_numpy() for name in (first, second))
    both = pd.notna(a) & pd.notna(b)
    unequal = both & (a != b)
    values, ties, exceptions = [], 0, 0
    for value, rows in labelled:
        rows = rows[both[rows]]
        misses = int(unequal[rows].sum())
        elsewhere = (unequal.sum() - misses) / max(both.sum() - len(rows), 1)
        by_chance = search.independent[rows].sum() * unequal.sum() / both.sum()
        tolerated = min(_MOST_UNEQUAL, _OF_THE_OTHER_ROWS * elsewhere) * len(rows)
        if misses <= tolerated and by_chance >= 2 * search.needed:
            values.append(value)
            ties, exceptions = ties + len(rows) - misses, exceptions + misses
    if 2 * ties > (both & ~unequal).sum() and exceptions <= MOST_EXCEPTIONS * both.sum():
        nearly = exceptions > 0
        yield ties, Equal(column=first, to=second, given=given, values=tuple(values), nearly=nearly)
