"""The tables that share their owners and a clock, as one timeline from outset to last visit."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers, bounds_on_grid, from_numbers
from gatekeeper.cohort.cohort import OWNER, PATIENT, Layout
from gatekeeper.cohort.linked.scope import is_first
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Column, Domain
from gatekeeper.formats.frames import with_columns
from gatekeeper.synthesis.models.events.clock import Axis, fit_axis, landmark_of
from gatekeeper.synthesis.models.events.examples import Settings, by_group, reached_by
from gatekeeper.synthesis.models.events.outset import (
    Context,
    OwnerColumns,
    context_of,
    fit_owner_columns,
)
from gatekeeper.synthesis.models.events.state import Outlook
from gatekeeper.synthesis.models.events.tracks import Track, Tracks, lay_out
from gatekeeper.synthesis.models.events.walk import Drawn, Walk, fit_walk

Domains = dict[str, dict[str, Domain]]  # by table and column

_ANY = Column(name=" any visits", type="integer")
_VISITS = Column(name=" visits", type="integer")
_TAIL = Column(name=" time after the last visit", type="integer")  # until its bound, in steps
_ON_LANDMARK = Column(name=" a visit on the landmark", type="integer")
# Of a patient with several stays: how many have visits, and how many rows those have.
_HABITS = [Column(name=f" {name}", type="number") for name in ("share with visits", "usual rows")]
_LOOKBACK_CELLS = 20  # of patients; in fewer, the longest records are too large a part
_LANE = 300  # events, after which a patient's next stay is walked with an empty memory
_AT_ONCE, _MOST_LANES = 500_000, 30_000  # owners and patients, to bound the memory


@dataclass(frozen=True, eq=False)
class _Frame:
    """Where a timeline's visits may lie."""

    tables: list[Layout]
    domains: Domains
    axis: Axis
    context: Context
    lane: float  # visits
    plans: list[Column]
    lookback: dict[str, float]  # by table, how long before its bound a row may lie
    landmark: float = np.nan
    shortest: float = 0  # time that a row lasts, and so has to begin before its bound

    def outlook(self, owners: pd.DataFrame) -> Outlook:
        """The timeline is as wide as the widest of its tables."""
        lows, highs = zip(*(self.bounds(table, owners) for table in self.tables), strict=True)
        origins, step = self.axis.origins(owners), self.axis.step
        earliest = np.ceil(np.min(lows, axis=0) / step - 1e-6) - origins
        end = np.floor(np.max(highs, axis=0) / step + 1e-6) - origins
        names = [column.name for column in (_VISITS, _TAIL, _ON_LANDMARK)]
        visits, tail, planned = owners.reindex(columns=names).fillna(0).to_numpy(dtype=float).T
        counts = owners[[column.name for column in self.plans]].to_numpy(dtype=float)
        landmark = np.where((planned == 1) & (self.landmark <= end), self.landmark, np.nan)
        latest = np.fmax(end - np.clip(tail, 0, np.maximum(end - earliest - visits, 0)), landmark)
        features, patients = self.context.of(owners).features, owners[PATIENT].to_numpy()
        before = pd.Series(visits).groupby(patients).cumsum().to_numpy() - visits
        lanes = np.cumsum(is_first(patients) | is_first(before // self.lane)) - 1
        return Outlook(features, lanes, origins, visits, earliest, latest, end, landmark, counts)

    def bounds(self, table: Layout, owners: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        if not table.time:
            return np.zeros(len(owners)), np.full(len(owners), 1e9)
        column, domain = table.table_schema.column(table.time), self.domains[table.name][table.time]
        low, high = (np.full(len(owners), bound) for bound in bounds_on_grid(column, domain))
        earliest, latest = (owners[name].to_numpy() for name in limit_names(table))
        earliest = np.where(np.isnan(earliest), latest - self.lookback[table.name], earliest)
        low, high = np.fmax(low, earliest), np.fmin(high, latest - self.shortest)
        if table.name == MAIN_TABLE:
            low = np.fmax(low, as_numbers(owners[table.time]))
        # The table's own constants have only just been drawn.
        for name in set(table.constant) - set(table.inherited):
            if name in table.time_limits("after"):
                low = np.fmax(low, as_numbers(owners[_held_as(table, name)]))
            if name in table.time_limits("until"):
                high = np.fmin(high, as_numbers(owners[_held_as(table, name)]))
        return low, high


@dataclass(frozen=True, eq=False)
class Timeline:
    frame: _Frame
    habits: OwnerColumns | None
    outset: tuple[OwnerColumns, OwnerColumns]  # whether there are visits; how many, and constants
    walk: Walk

    def draw(self, owners: pd.DataFrame, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
        """Each table's rows, in order."""
        if self.habits:
            firsts = is_first(owners[PATIENT].to_numpy())
            drawn_once = self.habits.draw(owners[firsts].reset_index(drop=True), rng)
            habits = drawn_once[[column.name for column in _HABITS]].iloc[np.cumsum(firsts) - 1]
            owners = with_columns(owners, habits.set_axis(owners.index))
        places = np.flatnonzero(self.outset[0].draw(owners, rng)[_ANY.name] == 1)
        owners = self.outset[1].draw(owners.iloc[places].reset_index(drop=True), rng)
        parts: dict[str, list[pd.DataFrame]] = {table.name: [] for table in self.frame.tables}
        patients = owners[PATIENT].to_numpy()
        load = np.cumsum(1 + is_first(patients) * _AT_ONCE // _MOST_LANES)
        for _, batch in by_group(load[np.searchsorted(patients, patients)] // _AT_ONCE):
            some = owners.iloc[batch].reset_index(drop=True)
            drawn = self.walk.draw(self.frame.outlook(some), some, rng)
            for track, new in zip(self.walk.tracks.tracks, drawn, strict=True):
                rows = self._rows(track, new, some)
                parts[track.table.name].append(rows.assign(**{OWNER: places[batch[rows[OWNER]]]}))
        return {
            name: pd.concat(frames, ignore_index=True) for name, frames in parts.items() if frames
        }

    def _rows(self, track: Track, new: Drawn, owners: pd.DataFrame) -> pd.DataFrame:
        table, axis = track.table, self.frame.axis
        times = np.round((new.times + axis.origins(owners)[new.owners]) * axis.step, 12)
        columns = track.coding.decode(new.values, times)
        if table.time:
            columns[table.time] = from_numbers(times, table.table_schema.column(table.time))
        if table.kind and track.kind:
            columns[table.kind] = track.kind.decode(new.kinds)
        for name in (*table.constant, PATIENT):
            columns[name] = owners[_held_as(table, name)].to_numpy()[new.owners]
        low, high = (bound[new.owners] for bound in self.frame.bounds(table, owners))
        kept = (low <= times) & (times <= high)
        rows = pd.DataFrame(columns | {OWNER: new.owners})[kept]
        return rows.sort_values(OWNER, kind="stable")


def fit_timeline(
    tables: list[Layout],
    rows: list[pd.DataFrame],
    owners: pd.DataFrame,
    given: list[Column],
    domains: Domains,
    settings: Settings,
) -> Timeline | None:
    """None if too few patients have any of these rows for them to be shown."""
    cell, patients = settings.smallest_cell, owners[PATIENT].to_numpy()
    of = np.concatenate([frame[OWNER].to_numpy() for frame in rows])
    if len(np.unique(patients[of])) < 2 * cell:
        return None
    tables, rows = [t for t, f in zip(tables, rows, strict=True) if len(f)], list(filter(len, rows))
    tracks = lay_out(tables, rows, cell)
    times = [track.times(frame) for track, frame in zip(tracks.tracks, rows, strict=True)]
    axis = _axis(tables, np.concatenate(times), of, owners, given, cell)
    origins = axis.origins(owners)
    steps = [np.rint(t / axis.step) - origins[f[OWNER]] for t, f in zip(times, rows, strict=True)]
    moments = pd.DataFrame({OWNER: of, "time": np.concatenate(steps)}).drop_duplicates()
    visits = np.bincount(moments[OWNER], minlength=len(owners)).astype(float)
    owners = owners.assign(**{_ANY.name: np.minimum(visits, 1), _VISITS.name: visits})
    lane, habits = _LANE / (1 + len(of) / len(moments)), None
    if len(owners) > 2 * len(np.unique(patients)):
        each = pd.Series(np.bincount(of, minlength=len(owners)))
        share = owners[_HABITS[0].name] = (each > 0).groupby(patients).transform("mean")
        owners[_HABITS[1].name] = each.groupby(patients).transform("mean") / share.where(share > 0)
        habits = fit_owner_columns(_HABITS, given, owners[is_first(patients)], settings)
        given = [*given, *_HABITS]
    planned = _planned_rows(tracks, rows, len(owners))
    plans = [Column(name=_first_alike(planned, name), type="integer") for name in planned]
    owners, settled = owners.assign(**planned), [_VISITS, *dict.fromkeys(plans)]
    for table, own in zip(tables, rows, strict=True):
        for name in (name for name in table.constant if name not in table.inherited):
            held = table.table_schema.column(name).model_copy(
                update={"name": _held_as(table, name)}
            )
            owners[held.name] = own.drop_duplicates(OWNER).set_index(OWNER)[name]
            settled.append(held)
    lookback = {
        table.name: _lookback(table, own, at, owners, cell)
        for table, own, at in zip(tables, rows, times, strict=True)
    }
    frame = _Frame(tables, domains, axis, context_of([], owners, cell), lane, plans, lookback)
    if (
        tracks.interval
        and (as_numbers(rows[0][tracks.interval.previous]) == times[0]).mean() < 0.005
    ):
        frame = replace(frame, shortest=axis.step)
    abutting = tracks.interval and tracks.interval.most is not None
    if all(t.time_limits("until") for t in tables) and not abutting and _is_irregular(moments):
        ends = frame.outlook(owners).latest
        last = moments.groupby(OWNER)["time"].max().reindex(owners.index)
        owners[_TAIL.name] = np.maximum(ends - last, 0)
        # The last visit is placed from the end only if it lies nearer to that than to the origin.
        bounded = owners[limit_names(tables[0])[1]].notna()
        if np.log((owners[_TAIL.name] + 1) / (last.abs() + 1))[bounded].mean() > 0:
            del owners[_TAIL.name]
        else:
            settled.append(_TAIL)
    if not np.isnan(landmark := landmark_of(moments["time"], cell)):
        on_landmark = owners.index.isin(moments.loc[moments["time"] == landmark, OWNER])
        owners[_ON_LANDMARK.name] = on_landmark.astype(float)
        settled.append(_ON_LANDMARK)
    outset = (
        fit_owner_columns([_ANY], given, owners, settings),
        fit_owner_columns(settled, given, owners[visits > 0], settings),
    )
    frame = replace(frame, context=context_of([*given, *settled], owners, cell), landmark=landmark)
    walk = fit_walk(tracks, rows, steps, axis.step, frame.outlook(owners), owners, settings)
    return Timeline(frame, habits, outset, walk)


def _planned_rows(tracks: Tracks, rows: list[pd.DataFrame], owners: int) -> dict[str, np.ndarray]:
    """Count each owner's rows of each kind.

    They are drawn before the first visit. Otherwise a long history would sooner or later get a row
    of every kind, and who has a kind would hardly depend on the patient's own columns.
    """
    counts = np.zeros((tracks.plan_of.max() + 1, owners))
    for track, own in zip(tracks.tracks, rows, strict=True):
        np.add.at(counts, (tracks.plan_of[track.events[track.kinds(own)]], own[OWNER]), 1)
    several = counts.any(axis=1).sum() > 1
    return {f" planned rows {n}": each for n, each in enumerate(counts)} if several else {}


def _first_alike(planned: dict[str, np.ndarray], name: str) -> str:
    """Kinds that come together, such as the tests of one panel, share one drawn count."""
    own = planned[name]
    return next(n for n, other in planned.items() if (other != own).sum() <= 0.01 * (own > 0).sum())


def _lookback(
    table: Layout, rows: pd.DataFrame, times: np.ndarray, owners: pd.DataFrame, cell: int
) -> float:
    """Records begin when their source does. Without a start of their own, only this shows when."""
    earliest, latest = (owners[name].to_numpy()[rows[OWNER]] for name in limit_names(table))
    known = np.isfinite(latest) & np.isnan(earliest)
    patients = rows[PATIENT].to_numpy()[known]
    if len(np.unique(patients)) < _LOOKBACK_CELLS * cell:
        return np.nan
    return reached_by((latest - times)[known], patients, cell)


def _is_irregular(moments: pd.DataFrame) -> bool:
    """Visits on a schedule end when it does, and a last one at a drawn time would break it."""
    gaps = moments.sort_values([OWNER, "time"]).groupby(OWNER)["time"].diff().dropna()
    return len(gaps) > 0 and gaps.between(gaps.median() / 1.25, gaps.median() * 1.25).mean() < 0.4


def _axis(
    tables: list[Layout],
    times: np.ndarray,
    of: np.ndarray,
    owners: pd.DataFrame,
    given: list[Column],
    cell: int,
) -> Axis:
    table, patients = tables[0], owners[PATIENT].to_numpy()
    if not table.time:
        return Axis()
    alike = [c.name for c in given if not c.is_categorical and not c.name.startswith(" ")]
    temporal = table.table_schema.column(table.time).is_temporal
    alike = [name for name in alike if (owners[name].dtype.kind == "M") == temporal]
    axis = fit_axis(times, of, owners[alike], patients, cell)
    return Axis(axis.step, table.time) if table.name == MAIN_TABLE else axis


def limit_names(table: Layout) -> tuple[str, str]:
    """The owners' columns that hold the earliest and the latest time of this table's rows."""
    return f" {table.name}: earliest", f" {table.name}: latest"


def _held_as(table: Layout, name: str) -> str:
    """The owners' column for it. A table's own constant may share its name with another."""
    own = name in table.constant and name not in table.inherited
    return f" {table.name}: {name}" if own else name
