"""Each form of history rule: which rows break it, and how they are mended.

What cannot be mended is left out by whoever calls. Nothing here sees more than one cohort.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers
from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout
from gatekeeper.cohort.linked.scope import Scope, extent, is_among, is_first, is_last
from gatekeeper.core import history_rules as forms
from gatekeeper.core.history_rules import HistoryRule
from gatekeeper.core.request import MAIN_TABLE

_NOISE = 1e-6  # of floating-point arithmetic
R = TypeVar("R")
C = TypeVar("C", forms.Running, forms.Numbered)


@dataclass(frozen=True, eq=False)
class Breach:
    table: str  # the rule's own, or that of an owner which its rows do not fit
    rows: np.ndarray  # flags

    def patients(self, cohort: Cohort) -> np.ndarray:
        return pd.unique(cohort.rows[self.table][PATIENT].to_numpy()[self.rows])


def breach(cohort: Cohort, table: Layout, rule: HistoryRule) -> Breach:
    return _CHECKS[rule.kind](cohort, table, rule).breach()


def breaches(cohort: Cohort, tables: Iterable[Layout]) -> Iterator[Breach]:
    found = (breach(cohort, table, rule) for table in tables for rule in table.history_rules)
    return (each for each in found if each.rows.any())


def mended(cohort: Cohort, tables: Iterable[Layout], rng: np.random.Generator) -> Cohort:
    """Mend each rule once. One mend can break another rule. An unchanged table keeps its frame."""
    cohort = Cohort(cohort.tables, dict(cohort.rows))
    for table in tables:
        for rule in table.history_rules:
            check = _CHECKS[rule.kind](cohort, table, rule)
            if (broken := check.breach().rows).any():
                check.mend(broken, rng)
    return cohort


class _Check(Scope, Generic[R]):
    def __init__(self, cohort: Cohort, table: Layout, rule: R) -> None:
        super().__init__(cohort, table)
        self.rule = rule

    def breach(self) -> Breach:
        return Breach(self.table.name, self.broken())

    def broken(self) -> np.ndarray:
        raise NotImplementedError

    def mend(self, broken: np.ndarray, rng: np.random.Generator) -> None:
        """Unless a form knows better, its broken rows are left out."""


class _Step(_Check[forms.Step]):
    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row that has another before it, and that one."""
        order = self.in_order(self.rule.previous or self.rule.column)
        later = ~is_first(self.owners[order])
        return order[later], order[np.roll(later, -1)]

    @property
    def _limits(self) -> tuple[float, float]:
        least, most, unit = self.rule.least, self.rule.most, self.unit(self.rule.column)
        return -np.inf if least is None else least * unit, np.inf if most is None else most * unit

    def broken(self) -> np.ndarray:
        (rows, before), (least, most) = self._pairs, self._limits
        own = self.cells(self.rule.column)[rows]
        earlier = self.cells(self.rule.previous or self.rule.column)[before]
        if own.dtype == object:
            return self.flagged(rows[pd.notna(own) & (own != earlier)])
        return self.flagged(
            rows[(own - earlier < least - _NOISE) | (own - earlier > most + _NOISE)]
        )

    def mend(self, broken: np.ndarray, rng: np.random.Generator) -> None:
        name, previous, (least, most) = self.rule.column, self.rule.previous, self._limits
        rows, before = (side[broken[self._pairs[0]]] for side in self._pairs)
        own, earlier = self.cells(name)[rows], self.cells(previous or name)[before]
        if own.dtype == object:
            self.write(name, rows, earlier)
        elif previous and name == self.table.time:
            self.write(previous, before, np.clip(earlier, own - most, own - least))
        elif previous:
            self.write(name, rows, np.clip(own, earlier + least, earlier + most))
        else:
            order = self.in_order(name)
            owners, values = self.owners[order], self.cells(name)[order]
            if name != self.table.time and 0 in (least, most):
                # Sorting keeps the values that were drawn. A patient's own row stays the first.
                later = ~is_first(owners) | (self.table.name != MAIN_TABLE)
                values = values[np.lexsort((values if least == 0 else -values, later, owners))]
            places = pd.Series(owners).groupby(owners).cumcount().to_numpy()
            for step, running in ((least, "cummax"), (most, "cummin")):
                if np.isfinite(step):
                    level = pd.Series(values - places * step).groupby(owners).transform(running)
                    values = level.to_numpy() + places * step
            self.write(name, order, values)


class _FollowsTime(_Check[forms.FollowsTime]):
    """A row's origin is the time at which its value was 0, in the value's units."""

    @property
    def _clock(self) -> np.ndarray:
        time = str(self.table.time)
        return self.numbers(time) / self.unit(time) / self.rule.unit

    @cached_property
    def _origins(self) -> tuple[np.ndarray, np.ndarray]:
        """By row, the earliest and the latest true origin that `since` allows."""
        if not self.rule.since:
            return np.full(len(self.owners), np.nan), np.full(len(self.owners), np.nan)
        time, (_, source) = str(self.table.time), self.locate(self.rule.since)
        ends = extent(as_numbers(self.inherited(self.rule.since)), source, self.column(time))
        low, high = (end[self.owners] / self.unit(time) / self.rule.unit for end in ends)
        return low - self.rule.first, high - self.rule.first

    def broken(self) -> np.ndarray:
        origins = pd.Series(self._clock - self.numbers(self.rule.column))
        each, (low, high) = origins.groupby(self.owners), self._origins
        # Values are rounded either way, and the calendar's months and years are uneven.
        slack = self.rule.precision + 3 / self.rule.unit * (self.rule.unit > 7) - _NOISE
        drifts = each.cummax() - each.cummin() > slack
        return np.asarray(drifts | (origins < low - slack) | (origins > high + slack))

    def mend(self, broken: np.ndarray, rng: np.random.Generator) -> None:
        step, values = self.rule.precision, self.numbers(self.rule.column)
        low, high = self._origins
        rows = np.flatnonzero(np.isin(self.owners, self.owners[broken]) & ~np.isnan(values))
        origins = self._clock - values - step * rng.uniform(0.01, 0.99, len(values))
        origins = np.fmin(np.fmax(origins, low), high)
        first = pd.Series(origins[rows]).groupby(self.owners[rows]).transform("first").to_numpy()
        aged = np.floor((self._clock[rows] - first) / step + _NOISE) * step
        self.write(self.rule.column, rows, aged)


class _Computed(_Check[C]):
    """The column follows from the owner's other cells."""

    def _wanted(self) -> np.ndarray:
        raise NotImplementedError

    def broken(self) -> np.ndarray:
        return np.abs(self.numbers(self.rule.column) - self._wanted()) > _NOISE

    def mend(self, broken: np.ndarray, rng: np.random.Generator) -> None:
        self.write(self.rule.column, broken, self._wanted()[broken])


class _Running(_Computed[forms.Running]):
    def _wanted(self) -> np.ndarray:
        order, time = self.in_order(self.rule.column), str(self.table.time)
        values = pd.Series(self.numbers(self.rule.of))
        if self.rule.how == "sum":
            sums = values[order].groupby(self.owners[order]).cumsum()
            return sums.reindex(values.index).to_numpy()
        gaps = self.numbers(time) - values.groupby(self.owners).shift().to_numpy()
        return gaps / self.unit(time)


class _Ends(_Check[forms.Ends]):
    def broken(self) -> np.ndarray:
        ends = self.holds(self.rule.given, self.rule.values)
        times = pd.Series(self.numbers(str(self.table.time)))
        early = times < times.groupby(self.owners).transform("max")
        again = pd.Series(np.where(ends, self.owners, -1)).duplicated(keep="last")
        return ends & np.asarray(early | again)

    def mend(self, broken: np.ndarray, rng: np.random.Generator) -> None:
        ends = self.holds(self.rule.given, self.rule.values)
        if self.rule.given != self.table.kind:
            self.relabel(self.rule.given, broken, ~ends, rng)


class _Bound(_Check[forms.Bound]):
    def broken(self) -> np.ndarray:
        beyond = self.numbers(self.rule.column) - self.limit(self.rule)[self.owners]
        return (-beyond if self.rule.after else beyond) > _NOISE

    def mend(self, broken: np.ndarray, rng: np.random.Generator) -> None:
        if self.rule.column != self.table.time:
            self.write(self.rule.column, broken, self.limit(self.rule)[self.owners[broken]])


class _OnlyFor(_Check[forms.OnlyFor]):
    def _flags(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By row: whether it has the label, whether it may, and whether it has to."""
        rule, owners = self.rule, self.owners
        cells, (table, column) = self.inherited(rule.when), self.locate(rule.when)
        fits, has = is_among(cells, column, rule.among), self.holds(rule.given, rule.values)
        unknown = cells.isna().to_numpy() & bool(rule.among)
        ancestors = self.places(table.name)[owners]
        must = rule.always & fits[owners] & is_last(ancestors) & ~np.isin(ancestors, ancestors[has])
        return has, (fits | unknown)[owners], must

    def broken(self) -> np.ndarray:
        has, may, must = self._flags()
        return (has & ~may) | must

    def mend(self, broken: np.ndarray, rng: np.random.Generator) -> None:
        (has, may, must), name = self._flags(), self.rule.given
        if has.any():
            self.write(name, must, rng.choice(self.cells(name)[has], must.sum()))
        self.relabel(name, has & ~may, ~has & ~must & (may | (name != self.table.kind)), rng)


class _Agrees(_Check[forms.Agrees]):
    def _flags(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By row: whether the rule is about it, whether it agrees, and the value that would."""
        rule, own = self.rule, self.cells(self.rule.column)
        if rule.given:
            meant = self.holds(rule.given, rule.values)
        else:
            order, edge = self.in_order(rule.column), is_first if rule.row == "first" else is_last
            meant = self.flagged(order[edge(self.owners[order])])
        theirs = self.inherited(rule.to)
        if own.dtype == object:
            wanted = theirs.to_numpy()[self.owners]
            return meant, own == wanted, wanted
        ends = extent(as_numbers(theirs), self.locate(rule.to)[1], self.column(rule.column))
        low, high = (end[self.owners] for end in ends)
        nearest = np.fmin(np.fmax(own, low), high)
        return meant, (low - _NOISE <= own) & (own <= high + _NOISE), nearest + 0 * low

    def broken(self) -> np.ndarray:
        meant, agrees, wanted = self._flags()
        differs = meant & ~agrees & (pd.notna(wanted) | bool(self.rule.given))
        return differs | (self.rule.only & agrees & ~meant)

    def mend(self, broken: np.ndarray, rng: np.random.Generator) -> None:
        (meant, _, wanted), given = self._flags(), self.rule.given
        rows = broken & meant & pd.notna(wanted)
        self.write(self.rule.column, rows, wanted[rows])
        if given:
            self.relabel(given, broken & ~meant, meant, rng)
            self.relabel(given, broken & meant & ~rows, ~meant & ~broken, rng)


class _Total(_Check[forms.Total]):
    def _figures(self) -> tuple[str, str, np.ndarray]:
        """The ancestor's table and column, and what each of its rows should hold there."""
        rule, (table, column) = self.rule, self.locate(self.rule.to)
        # A patient's total takes in the rows that have no link, and stands in each of their rows.
        key = PATIENT if table.name == MAIN_TABLE and column.name in table.constant else None
        parts = []
        for part in (
            Scope(self.cohort, t) for t in self.cohort.tables if t.file == self.table.file
        ):
            if key or table in part.ancestors:
                groups = part.rows[key] if key else part.places(table.name)[part.owners]
                values = part.numbers(rule.column) if rule.column else np.ones(len(groups))
                parts.append(pd.Series(values, np.asarray(groups)))
        rows = self.cohort.rows[table.name]
        figures = pd.concat(parts).groupby(level=0).agg(rule.how)
        figures = figures.reindex(rows[key] if key else range(len(rows)))
        filled = figures.fillna(0) if rule.how in ("count", "sum") else figures
        source = self.column(rule.column) if rule.column else column
        return table.name, column.name, extent(filled.to_numpy(dtype=float), source, column)[0]

    def breach(self) -> Breach:
        table, name, figures = self._figures()
        held = as_numbers(self.cohort.rows[table][name])
        fits = np.isclose(held, figures, rtol=1e-12, atol=self.rule.tolerance + _NOISE)
        return Breach(table, ~fits & (~np.isnan(held) | (self.rule.always & ~np.isnan(figures))))

    def mend(self, broken: np.ndarray, rng: np.random.Generator) -> None:
        table, name, figures = self._figures()
        self.write(name, broken, figures[broken], table)


class _NotEmpty(_Check[forms.NotEmpty]):
    def breach(self) -> Breach:
        table = self.table.owner or MAIN_TABLE
        empty = np.bincount(self.owners, minlength=len(self.owner_patients)) == 0
        return Breach(table, empty if self.table.owner else empty[self.cohort.rows[table][PATIENT]])


class _Once(_Check[forms.Once]):
    def broken(self) -> np.ndarray:
        cells = self.rows[[OWNER, *self.rule.columns]]
        return np.asarray(cells.duplicated() & cells.notna().all(axis=1))

    def mend(self, broken: np.ndarray, rng: np.random.Generator) -> None:
        if self.rule.columns and self.table.time not in self.rule.columns:
            self.relabel(self.rule.columns[0], broken, ~broken, rng)


class _Numbered(_Computed[forms.Numbered]):
    def _wanted(self) -> np.ndarray:
        each = pd.Series(self.numbers(self.rule.column)).groupby(self.owners)
        return each.rank(method="first").to_numpy() + self.rule.first - 1


_CHECKS: dict[str, type[_Check[Any]]] = {
    "step": _Step,
    "follows_time": _FollowsTime,
    "running": _Running,
    "ends": _Ends,
    "bound": _Bound,
    "only_for": _OnlyFor,
    "agrees": _Agrees,
    "total": _Total,
    "not_empty": _NotEmpty,
    "once": _Once,
    "numbered": _Numbered,
}
