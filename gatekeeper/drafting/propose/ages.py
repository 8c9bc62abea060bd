"""Ages that follow from a birth and another date, although either may be just a year."""

from itertools import product

import numpy as np

from gatekeeper.cohort.rules.checking import DAYS_IN
from gatekeeper.core.clinical_rules import Age
from gatekeeper.drafting.propose.rule_search import RuleSearch

_MOST_DATES = 30


def ages(search: RuleSearch) -> list[Age]:
    """Return a rule for each column that counts the years, months or days between two others."""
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
