"""Finding the history rules that hold in a cohort.

A rule holds if hardly a row breaks it, while many would if one of its columns were shuffled.
"""

from collections.abc import Iterable, Iterator
from itertools import islice, permutations, product

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers, decimals_of
from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout
from gatekeeper.cohort.linked.rules import breach
from gatekeeper.cohort.linked.scope import Scope, extent, is_first, is_last
from gatekeeper.core.history_rules import (
    MONTHS,
    Agrees,
    Bound,
    Ends,
    FollowsTime,
    HistoryRule,
    NotEmpty,
    Numbered,
    Once,
    OnlyFor,
    Running,
    Step,
    Total,
)
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Column
from gatekeeper.core.usefulness import UnkeptRule

_SAMPLED_ROWS = 100_000
_MOST_EXCEPTIONS, _MOST_OF_CHANCE = 0.01, 0.05
# Patients who would break a rule by chance. It is above every policy's smallest cell, so no rule
# names a rare label, and it leaves luck a chance of e^-15.
_EVIDENCE = 15
_MANY_ROWS = 100
_MOST_RESTRICTIONS = 8  # `only_for` rules of one table
_UNITS = (1, 365.25, 365.25 / 12, 7, 12, 24, 60, 1440, 1 / 24)  # of a time, to one of an age


def find_rules(cohort: Cohort) -> dict[str, tuple[HistoryRule, ...]]:
    """By table, the rules that hold, apart from the bounds that its time already has."""
    sample = sampled(cohort)
    searches = [_Search(sample, t) for t in sample.history_tables if t.name == t.file]
    found = {search.table.name: list(search.rules()) for search in searches}
    closing = sorted(searches, key=lambda search: len(search.rows))
    for place, search in enumerate(closing):
        for other in closing[:place]:
            found[search.table.name] += search.bounds_by(other, found[other.table.name])
    return {
        name: tuple(
            rule.model_copy(update={"nearly": bool(share)})
            for rule in rules
            if (share := _exceptions(cohort, cohort.table(name), rule)) <= 2 * _MOST_EXCEPTIONS
        )
        for name, rules in found.items()
    }


def unkept_rules(real: Cohort, made: Cohort) -> Iterator[UnkeptRule]:
    """Yield each rule that the real histories keep, the request lacks and `made` breaks."""
    sample = sampled(real)
    for name, found in find_rules(sample).items():
        table, rules = real.table(name), list(found)
        for side in ("after", "until") if table.time else ():
            rules += time_bounds(sample, table, side)
        for rule in (rule for rule in rules if rule not in table.history_rules):
            broken = breach(made, table, rule)
            if broken.rows.any():
                usual = _exceptions(real, table, rule)  # among all the patients
                if usual <= 2 * _MOST_EXCEPTIONS and broken.rows.mean() > 2 * usual:
                    patients = len(broken.patients(made))
                    yield UnkeptRule(table=name, form=rule.form, patients=patients)


def time_bounds(sample: Cohort, table: Layout, side: str) -> list[HistoryRule]:
    """The bounds of one side, `after` or `until`, that the table's times keep to."""
    search = _Search(sample, table)
    references = [*(search.lasting | search.own_constants).values()]
    return list(search.bounds(str(table.time), [side], references))


def sampled(cohort: Cohort) -> Cohort:
    share = _SAMPLED_ROWS / max(map(len, cohort.rows.values()))
    count = max(int(share * cohort.patient_count), 1000)
    patients = np.random.default_rng(0).permutation(cohort.patient_count)[:count]
    return cohort if count >= cohort.patient_count else cohort.of(patients)


def applies(rule: HistoryRule, part: Layout, cohort: Cohort) -> bool:
    """Whether a rule of a table is also one of this part of it, which may be the rows without a
    link. They have no owner's columns, and no siblings."""
    if part.name == part.file:
        return True
    lacking = {table.name for table in Scope(cohort, cohort.table(part.file)).ancestors}
    named = {reference.partition(".")[0] for reference in rule.references}
    row_by_row = isinstance(rule, Bound) or (isinstance(rule, OnlyFor) and not rule.always)
    return row_by_row and named.isdisjoint({part.file, *lacking} - {MAIN_TABLE})


def _exceptions(cohort: Cohort, table: Layout, rule: HistoryRule) -> float:
    """The share of rows that break it, in the worst part of the table."""
    parts = (t for t in cohort.tables if t.file == table.file and applies(rule, t, cohort))
    flags = (breach(cohort, part, rule).rows for part in parts)
    return max(rows.sum() / max(len(rows), 1) for rows in flags)


class _Search(Scope):
    def __init__(self, cohort: Cohort, table: Layout) -> None:
        super().__init__(cohort, table)
        own = [self.column(n) for n in table.table_schema.names if n not in table.constant]
        self.sizes = [column.name for column in own if not column.is_categorical]
        self.labels = [column.name for column in own if column.is_categorical]
        self.ends = [name for name in self.sizes if self._is_an_end(name)]

    def rules(self) -> Iterator[HistoryRule]:
        counts = np.bincount(self.owners, minlength=len(self.owner_patients))
        if self.table.name != MAIN_TABLE and self.rows[PATIENT].nunique() >= 2 * _EVIDENCE:
            yield from [NotEmpty()] * bool(counts.min()) + [Once()] * bool(counts.max() == 1)
        along = [rule for name in self.sizes for rule in self._along(name)]
        yield from along
        yield from self._carried()
        yield from self._unique()
        for name in self.ends:
            yield from self.bounds(name, ["after", "until"], self.inheritable)
        events = list(self._events())
        yield from events
        steady = any(isinstance(r, Step) and r.most and r.column == self.table.time for r in along)
        agreeing = [r for to in self.inheritable for r in self._first(self._equalities(to, steady))]
        on_events = [rule for event in events for rule in self._on_event(event)]
        yield from (*agreeing, *on_events)
        implied = {(rule.given, rule.to) for rule in on_events if isinstance(rule, Agrees)}
        restrictions = (r for r in self._restrictions() if (r.given, r.when) not in implied)
        yield from islice(restrictions, _MOST_RESTRICTIONS)

    def holding(self, rule: HistoryRule) -> bool:
        found = breach(self.cohort, self.table, rule)
        if _exceptions(self.cohort, self.table, rule) > _MOST_EXCEPTIONS:
            return False
        # Either of two columns may be what makes it true, and so each has to matter.
        named = [(self.table.name, name) for name in rule.names[:1]]
        named += [(t.name, c.name) for t, c in map(self.locate, rule.references[:1])]
        for table, name in named:
            rows = self.cohort.rows[table].copy(deep=False)
            rows[name] = np.random.default_rng(0).permutation(rows[name].to_numpy())
            shuffled = Cohort(self.cohort.tables, self.cohort.rows | {table: rows})
            by_chance = breach(shuffled, self.table, rule)
            if len(by_chance.patients(shuffled)) < _EVIDENCE:
                return False
            if found.rows.sum() > _MOST_OF_CHANCE * by_chance.rows.sum():
                return False
        return True

    def _first(self, rules: Iterable[HistoryRule]) -> Iterator[HistoryRule]:
        """Of rules from the strictest to the loosest, the first that holds."""
        return islice(filter(self.holding, rules), 1)

    def _alike(self, name: str, other: Column) -> bool:
        own = self.column(name)
        return (own.is_categorical, own.is_temporal) == (other.is_categorical, other.is_temporal)

    def _is_an_end(self, name: str) -> bool:
        """Whether it is a time that follows the row's own, such as a discharge."""
        time = self.table.time
        if not time or name == time or not self._alike(name, self.column(time)):
            return False
        values = pd.Series(self.numbers(name)).dropna()
        spans = values - self.numbers(time)[values.index]
        near = self.column(name).is_temporal or spans.std() < values.std()
        return bool(len(spans) and near and (spans >= 0).mean() > 0.9)

    def _along(self, name: str) -> Iterator[HistoryRule]:
        time, type = self.table.time, self.column(name).type
        firsts = (0, 1) if type == "integer" else ()
        numbered = list(self._first(Numbered(column=name, first=first) for first in firsts))
        yield from numbered
        if not time or name in self.ends or (numbered and name == time):
            return
        steps = np.diff(self.numbers(name))[~is_first(self.owners)[1:]] / self.unit(name)
        usual = [(step, step) for step in pd.Series(steps).mode() if step][:1]
        usual += MONTHS if self.column(name).is_temporal else ()
        steady = list(self._first(Step(column=name, least=a, most=b) for a, b in usual))
        yield from steady
        if name == time:
            # Whole days or units may count both ends, so that the next interval begins one later.
            gaps = [(0, 0), *[(1, 1), (1, None)] * (type != "datetime"), (0, None)]
            for end in self.ends:
                yield from self._first(
                    Step(column=name, previous=end, least=a, most=b) for a, b in gaps
                )
        elif not numbered:
            yield from self._first(self._courses(name, bool(steady)))

    def _courses(self, name: str, steady: bool) -> Iterator[HistoryRule]:
        """Yield the ways in which a number may move with time. Steady steps imply the loosest."""
        time, values = str(self.table.time), self.numbers(name)
        known = ~np.isnan(values)
        decimals = decimals_of(values[known], self.owners[known], _EVIDENCE)
        if not self.column(name).is_temporal and decimals is not None:
            origins = [r for r in self.inheritable if self._alike(time, self.locate(r)[1])]
            for unit in _UNITS:
                rule = FollowsTime(column=name, unit=unit, precision=10.0 ** -min(decimals, 4))
                if _exceptions(self.cohort, self.table, rule) <= _MOST_EXCEPTIONS:
                    for since, first in product(origins, (0, 1)):
                        yield rule.model_copy(update={"since": since, "first": first})
                    yield from [rule] * (not steady)
            yield from (Running(how="gap", column=name, of=of) for of in (time, *self.ends))
        if not steady:
            yield from (Step(column=name, least=0), Step(column=name, most=0))

    def _carried(self) -> Iterator[HistoryRule]:
        """Find a running sum, or the ward that a transfer leaves and the one before led to."""
        names = [n for n in (*self.sizes, *self.labels) if n not in (self.table.time, *self.ends)]
        later = np.flatnonzero(~is_first(self.owners))[:200]
        cells = {name: self.cells(name) for name in names}
        for name, other in permutations(names if self.table.time and len(later) else (), 2):
            own, theirs = cells[name], cells[other]
            if self._alike(name, self.column(other)):
                if np.mean(own[later] == theirs[later - 1]) > 0.9:
                    yield from self._first([Step(column=name, previous=other, least=0, most=0)])
                if own.dtype != object and (
                    np.isclose(own[later] - own[later - 1], theirs[later]).mean() > 0.9
                ):
                    yield from self._first([Running(how="sum", column=name, of=other)])

    def _unique(self) -> Iterator[HistoryRule]:
        time, kind = self.table.time, self.table.kind
        if self.rows[OWNER].is_unique:
            return
        found = [rule for name in self.labels for rule in self._first([Once(columns=(name,))])]
        yield from found
        if time and self.rows.duplicated([OWNER, time]).any():
            if kind and Once(columns=(kind,)) not in found:
                yield from self._first([Once(columns=(kind, time))])
        elif time and self.rows[OWNER].duplicated().sum() >= _MANY_ROWS:
            # Chance would seldom break it, but a model that meets the end of its range would.
            yield Once(columns=(time,))

    def bounds(self, name: str, sides: list[str], references: list[str]) -> Iterator[HistoryRule]:
        for reference in references:
            if self._alike(name, self.locate(reference)[1]):
                rules = (Bound.model_validate({"column": name, s: reference}) for s in sides)
                yield from filter(self.holding, rules)

    def bounds_by(self, other: "_Search", its_rules: list[HistoryRule]) -> Iterator[HistoryRule]:
        """By a table with one row a patient, such as the deaths, or by an event that ends one."""
        related = other.table in self.ancestors or self.table in other.ancestors
        if related or other.table.owner or not self.table.time or not other.table.time:
            return
        theirs = [f"{other.table.name}.{name}" for name in (*other.ends, other.table.time)]
        for name in (self.table.time, *self.ends):
            if Once() in its_rules:
                yield from self.bounds(name, ["after", "until"], theirs)
            for event in (rule for rule in its_rules if isinstance(rule, Ends)):
                when = f"{other.table.name}.{event.given}"
                if self._alike(name, self.locate(theirs[0])[1]):
                    rule = Bound(column=name, until=theirs[0], when=when, among=event.values)
                    yield from self._first([rule])

    def _events(self) -> Iterator[Ends]:
        times = pd.Series(self.numbers(self.table.time) if self.table.time else 0, self.rows.index)
        early = times < times.groupby(self.owners).transform("max")
        for name in self.labels:
            each = early.groupby(self.rows[name]).agg(["mean", "size"])
            each = each[each["size"] * early.mean() >= _EVIDENCE]
            values = tuple(each.index[each["mean"] <= _MOST_OF_CHANCE * early.mean()])
            if values and self.holding(rule := Ends(given=name, values=values)):
                yield rule

    def _on_event(self, event: Ends) -> Iterator[HistoryRule]:
        """Such as a stay that ends in death, on the patient's date of death."""
        rows = {"given": event.given, "values": event.values}
        for to in self.inheritable:
            yield from self._first(
                Agrees.model_validate({"column": name, "to": to, "only": only, **rows})
                for name in (*self.ends, str(self.table.time))
                if self._alike(name, self.locate(to)[1])
                for only in (True, False)
            )

    def _equalities(self, to: str, steady: bool) -> Iterator[HistoryRule]:
        """Yield what an ancestor's column may sum up or repeat. A cheap look comes first.

        A total is mended in the ancestor, and an agreement in the row. The ancestor gives way for
        a count, and for a time that is the patient's or that steady steps have settled.
        """
        theirs, (table, column) = self.inherited(to), self.locate(to)
        names = [n for n in (*self.sizes, *self.labels) if self._alike(n, column)]
        if not column.is_categorical and not column.is_temporal:
            yield Total(how="count", to=to)
        if self.table.time in names and (steady or table.name == MAIN_TABLE):
            yield from self._totals(self.table.time, to)
        for row, edge in (("first", is_first), ("last", is_last)) if self.table.time else ():
            rows = np.flatnonzero(edge(self.owners) & theirs.notna().to_numpy()[self.owners])[:200]
            wanted = theirs.iloc[self.owners[rows]]
            for name in names if len(rows) else ():
                own = self.cells(name)[rows]
                if column.is_temporal:
                    own = extent(own, self.column(name), column)[0]
                if np.mean(own == (as_numbers(wanted) if column.is_temporal else wanted)) > 0.7:
                    yield Agrees.model_validate({"column": name, "to": to, "row": row})
        for name in () if column.is_categorical else names:
            yield from self._totals(name, to)

    def _totals(self, name: str, to: str) -> Iterator[HistoryRule]:
        held = pd.Series(as_numbers(self.inherited(to)))
        if not held[self.owners].set_axis(self.rows.index).corr(self.rows[name].rank()) > 0.05:
            return
        decimals = decimals_of(held.dropna().to_numpy(), held.dropna().index.to_numpy(), _EVIDENCE)
        rounding = [0] if decimals is None else [0, 10.0**-decimals / 2]
        ways = [("max", 0.0), ("min", 0.0)]
        if not self.column(name).is_temporal:
            ways = [*product(["sum"], rounding), *ways, *product(["mean"], rounding)]
        for (how, tolerance), always in product(ways, [True] * held.hasnans + [False]):
            stated = {"how": how, "tolerance": tolerance, "always": always}
            yield Total.model_validate({"column": name, "to": to, **stated})

    def _restrictions(self) -> Iterator[OnlyFor]:
        """Labels that only one group of patients has, such as one sex. The surest come first."""
        found = []
        for when in self.inheritable:
            cells, (_, column) = self.inherited(when), self.locate(when)
            if column.is_temporal:
                cells = pd.Series(np.where(cells.notna(), "", "missing"))
            elif not column.is_categorical or cells.nunique() > 3:
                continue
            groups = cells.to_numpy()[self.owners]
            for name in self.labels:
                pairs = pd.DataFrame(
                    {"label": self.rows[name], "group": groups, "patient": self.rows[PATIENT]}
                )
                holders = pairs.drop_duplicates().groupby(["label", "group"]).size()
                holders = holders.unstack(fill_value=0)
                total = holders.sum(axis=1)
                for group in holders.columns.difference(["missing"] * column.is_temporal):
                    expected = total * (1 - holders[group].sum() / total.sum())
                    seldom = total - holders[group] <= _MOST_EXCEPTIONS * expected
                    if values := tuple(total.index[seldom & (expected >= _EVIDENCE)]):
                        among = (group,) if group else ()
                        rule = OnlyFor(given=name, values=values, when=when, among=among)
                        found.append((expected[list(values)].sum(), rule))
        for _, rule in sorted(found, key=lambda pair: -pair[0]):
            always = rule.model_copy(update={"always": True})
            yield from islice(filter(self.holding, [always, rule]), 1)
