"""A moment as its day, weekday and time of day, and a stay's end as the time since its start."""

from dataclasses import dataclass

import numpy as np

from gatekeeper.cohort.clean import DAY, within
from gatekeeper.core.kinds import Calendar, Clock
from gatekeeper.core.schema import Column, Domain
from gatekeeper.synthesis.models.encoding.kinds import Recoded, Values, filled

HOUR, MINUTES_A_DAY = 3600, 1440
_SHORT_STAY = 12 * HOUR  # one that passes midnight is still told by its length
_LONG_WAIT = 14  # days, against which a move to another weekday is small


def split_times(table: Recoded) -> None:
    """Ends come before their starts here, so that the way back has each start ready."""
    schema = table.job.schema
    starts = {c.name: start for c in schema.columns if (start := _start(c, table))}
    chains = {name: _chain(name, starts) for name in schema.names}
    for column in sorted(schema.columns, key=lambda column: -len(chains[column.name])):
        start = next(iter(chains[column.name]), None)
        if isinstance(column.kind, Clock) and start:
            _show_wait(table, column.name, start)
        elif (
            isinstance(column.kind, Calendar)
            and column.period in (None, "day")
            and (start or column.kind.weekly)
        ):
            table.ways_back.append(_show_moment(table, column, column.kind.weekly, start).back)


def _start(column: Column, table: Recoded) -> str | None:
    """A start that is not released is no start."""
    after = column.kind.after if isinstance(column.kind, Clock | Calendar) else None
    start = table.columns.get(after or "")
    if (
        start is None
        or start.is_categorical
        or start.is_temporal != column.is_temporal
        or start.period not in (None, "day")
    ):
        return None
    return start.name


def _chain(name: str, starts: dict[str, str]) -> list[str]:
    """The column's start, that one's start, and so on. None, if they run in a circle."""
    chain = [name]
    while chain[-1] in starts:
        if starts[chain[-1]] in chain:
            return []
        chain.append(starts[chain[-1]])
    return chain[1:]


def _show_wait(table: Recoded, name: str, start: str) -> None:
    end = table.real[name]
    wait = end - table.real[start]
    table.show(name, np.where(wait < 0, wait % MINUTES_A_DAY, wait), public=Domain(low=0))
    is_time_of_day = table.private or not (end > MINUTES_A_DAY).any()

    def back(drawn: Values, _: np.random.Generator) -> None:
        total = drawn[start] + drawn[name]
        drawn[name] = total % MINUTES_A_DAY if is_time_of_day else total

    table.ways_back.append(back)


@dataclass(frozen=True)
class _Moment:
    """The column itself shows the day or, after a start, the days since. These are its helpers."""

    column: Column
    bounds: tuple[float, float]  # kept here, before the end of a stay is added to its start
    start: str | None
    weekday: str | None
    clock: str | None
    length: str | None  # of a short stay, in seconds
    clock_unit: int  # a private model can tell hours apart, but not seconds

    def back(self, drawn: Values, rng: np.random.Generator) -> None:
        shown = drawn[self.column.name]
        day = shown // DAY if self.start is None else drawn[self.start] // DAY + np.rint(shown)
        if self.weekday:
            wanted = np.rint(filled(drawn[self.weekday], rng, np.nan))
            day = self._on_weekday(day, wanted, shown)
        moment = day * DAY
        if self.clock:
            clock = np.clip(filled(drawn[self.clock], rng, 0), 0, DAY // self.clock_unit - 1)
            minutes = (
                rng.integers(0, self.clock_unit // 60, len(day)) * 60 if self.clock_unit > 1 else 0
            )
            moment = moment + clock * self.clock_unit + minutes
        if self.length and self.start:
            length = filled(drawn[self.length], rng, 0)
            moment = np.where(np.rint(shown) == 0, drawn[self.start] + length, moment)
        drawn[self.column.name] = (
            moment if self.start else within(moment, self.column, *self.bounds)
        )

    def _on_weekday(self, day: np.ndarray, wanted: np.ndarray, shown: np.ndarray) -> np.ndarray:
        """The nearest day with the drawn weekday. A short stay moves only off a closed day."""
        nearest = day + np.nan_to_num((wanted - day + 3) % 7 - 3)
        if self.start is None:
            return nearest
        shares = np.array([np.mean(wanted == weekday) for weekday in range(7)])
        for _ in range(6 * bool(shares.any())):
            day = day + (np.isin(day % 7, np.flatnonzero(shares < 0.005)) & (shown > 0))
        return np.where(shown >= _LONG_WAIT, nearest, day)


def _show_moment(table: Recoded, column: Column, weekly: bool, start: str | None) -> _Moment:
    name, unit = column.name, HOUR if table.private else 1
    moment = table.real[name]
    day, short = moment // DAY, np.full(len(moment), False)
    weekday = clock = length = None
    if start is None:
        table.show(name, day * DAY, type="date")
    else:
        days = day - table.real[start] // DAY
        if column.type == "datetime" and table.job.schema.column(start).type == "datetime":
            seconds = moment - table.real[start]
            short = (days == 0) | ((seconds >= 0) & (seconds < _SHORT_STAY))
            length = table.add(f"{name} length", np.where(short, np.maximum(seconds, 0), np.nan))
        table.show(
            name, np.where(short, 0, days), type="integer", public=Domain(), kind=None, period=None
        )
    if weekly:
        weekday = table.add(f"{name} weekday", day % 7)
    if column.type == "datetime":
        clock = table.add(f"{name} clock", np.where(short, np.nan, moment % DAY // unit))
    bounds = (-np.inf, np.inf)
    if not table.private and np.isfinite(moment).any():
        bounds = np.nanmin(moment), np.nanmax(moment)
    return _Moment(column, bounds, start, weekday, clock, length, unit)
