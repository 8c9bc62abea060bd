"""Finding, for each real patient, the run of another patient's rows that is most like their own.

It is the seed-and-extend search of sequence databases (Altschul et al. 1990), in linear time.
Hashes of a few neighbouring rows propose a partner and a shift in time. The rows around the best
proposals are then compared cell by cell, and scored by how rarely real rows agree that closely.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers
from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout

# A copied cell is unchanged, or within so many standard deviations, with these chances.
_RADII, _CHANCES = np.array([1e-6, 0.1, 0.25]), np.array([0.6, 0.3, 0.1])
_MISSED_CELL, _MISSED_ROW = -2.5, -1.5  # like all evidence here, a log likelihood ratio
_MISSING, _GROUP_SPACING = -4e4, 1e5  # places on the axis on which a column's cells are counted
_COARSE = 0.5  # standard deviations to a step of a hashed number
_REACH = 10  # rows on either side of a seed
_PROPOSALS = 4  # for each patient
_COMMONEST_SEED = 8
_SEEDED_ROWS = 1_000_000  # of a longer table, the same share of all hashes is kept on both sides
_AT_ONCE = 20_000  # proposals, to bound the memory


@dataclass(frozen=True, eq=False)
class Events:
    """One table's rows as numbers, each once, sorted by patient, time, kind and cells."""

    patients: np.ndarray
    times: np.ndarray  # in standard deviations of the time between two rows
    kinds: np.ndarray
    cells: np.ndarray  # columns × rows: standard scores within a kind, or a label's number

    def of(self, patients: np.ndarray) -> "Events":
        """The rows of the patients who are flagged."""
        kept = patients[self.patients]
        return Events(self.patients[kept], self.times[kept], self.kinds[kept], self.cells[:, kept])

    @cached_property
    def gaps(self) -> np.ndarray:
        """The time since the patient's row before."""
        same = np.diff(self.patients, prepend=-1) == 0
        return np.where(same, np.diff(self.times, prepend=0), _MISSING)


class Coding:
    """Turns a table into `Events`, on the scales of the real one."""

    def __init__(self, table: Layout, real: Cohort, smallest_cell: int) -> None:
        self._table, rows = table, real.rows[table.name]
        schema, times = table.table_schema, _times(table, rows)
        self._labels = {
            name: holders.index[holders >= smallest_cell]  # the others are pooled in a file
            for name in filter(None, [table.kind, *table.varying])
            if schema.column(name).is_categorical
            for holders in [rows[[name, PATIENT]].drop_duplicates()[name].value_counts()]
        }
        numbers = [name for name in table.varying if name not in self._labels]
        # Such as a discharge, which moves with its admission.
        self._relative = {
            name
            for name in numbers
            for values in [pd.Series(as_numbers(rows[name]))]
            if (values - times).std() < values.std() / 2
        }
        kinds = self._kinds(rows)
        self._scales = {
            name: pd.Series(self._numbers(name, rows, times)).groupby(kinds).agg(["mean", "std"])
            for name in numbers
        }
        # Where each stay has a clock of its own, or none, a patient's stays are laid end to end.
        steps = np.diff(times)
        next_owner = (np.diff(rows[OWNER]) > 0) & (np.diff(rows[PATIENT]) == 0)
        restarts = next_owner.any() and (steps[next_owner] <= 0).mean() > 0.3
        gaps = steps[(np.diff(rows[OWNER] if restarts else rows[PATIENT]) == 0) & (steps > 0)]
        self._unit = (gaps.std() or gaps.mean()) if len(gaps) else 1
        self._stay = (2 * np.ptp(times) + self._unit) if restarts else 0

    def events(self, cohort: Cohort) -> Events:
        table, rows = self._table, cohort.rows[self._table.name]
        patients, times, kinds = rows[PATIENT].to_numpy(), _times(table, rows), self._kinds(rows)
        cells = np.empty((len(table.varying), len(rows)), np.float32)
        for place, name in enumerate(table.varying):
            if name in self._labels:
                scores = np.where(rows[name].isna(), np.nan, self._codes(name, rows))
            else:
                mean, spread = self._scales[name].reindex(kinds).to_numpy().T
                scores = (self._numbers(name, rows, times) - mean) / np.where(spread > 0, spread, 1)
            cells[place] = np.nan_to_num(np.clip(scores, _MISSING / 2, -_MISSING), nan=_MISSING)
        stays = (rows[OWNER] - rows[OWNER].groupby(patients).transform("min")).to_numpy()
        times = (times + self._stay * stays) / self._unit
        order = np.lexsort((*cells[:2][::-1], kinds, times, patients))
        order = order[~pd.Series(_hash(patients, times, kinds, *cells)[order]).duplicated()]
        return Events(patients[order], times[order], kinds[order], cells[:, order])

    def _kinds(self, rows: pd.DataFrame) -> np.ndarray:
        kind = self._table.kind
        return self._codes(kind, rows) if kind else np.zeros(len(rows), int)

    def _codes(self, name: str, rows: pd.DataFrame) -> np.ndarray:
        return self._labels[name].get_indexer(rows[name].to_numpy()) + 1

    def _numbers(self, name: str, rows: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        return as_numbers(rows[name]) - (times if name in self._relative else 0)


def _times(table: Layout, rows: pd.DataFrame) -> np.ndarray:
    return np.nan_to_num(as_numbers(rows[table.time])) if table.time else np.zeros(len(rows))


class _Rarity:
    """For each real row, the evidence in matching its value within each of the radii."""

    def __init__(
        self, values: np.ndarray, kinds: np.ndarray, series: np.ndarray, *earlier: np.ndarray
    ) -> None:
        """A value says less where it is usual in its own series, or follows an `earlier` row's."""
        near, rows = _near(values, kinds)
        own, own_rows = _near(values, series)
        shares = np.maximum(near / rows, (own - 1) / (own_rows + 3))
        for before in earlier:
            later = np.flatnonzero(before >= 0)
            changes = np.clip(values[later] - values[before[later]], _MISSING, -_MISSING)
            shares[later] = np.maximum(shares[later], np.divide(*_near(changes, kinds[later])))
        self._evidence = np.log(np.maximum(_CHANCES / shares, 1)).astype(np.float16)

    def of(self, rows: np.ndarray, distances: np.ndarray, missed: float) -> np.ndarray:
        tiers = sum(distances > radius for radius in _RADII)
        found = self._evidence[rows, np.minimum(tiers, len(_RADII) - 1)]
        return np.where(tiers < len(_RADII), found, np.float32(missed))


def _near(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows × radii: how many rows of its group have a value that near. And the group's size."""
    places = groups * _GROUP_SPACING + values.astype(float)
    places, codes, counts = np.unique(places, return_inverse=True, return_counts=True)
    below = np.append(0, np.cumsum(counts))
    near = np.empty((len(places), len(_RADII)), np.float32)
    for tier, radius in enumerate(_RADII):
        high = below[np.searchsorted(places, places + radius, side="right")]
        near[:, tier] = high - below[np.searchsorted(places, places - radius)]
    return near[codes], np.bincount(groups).astype(np.float32)[groups, None]


class Aligner:
    """The real patients' rows of one table, ready to be sought in any file."""

    def __init__(self, real: Events) -> None:
        self.real = real
        everyone, positions = np.zeros(len(real.kinds), int), np.arange(len(real.kinds))
        series = pd.factorize(_hash(real.patients, real.kinds))[0]
        last = pd.Series(positions).groupby(series).shift(fill_value=-1).to_numpy()
        beside = np.where(real.gaps == 0, positions - 1, -1)
        self._cells = [_Rarity(values, real.kinds, series, last, beside) for values in real.cells]
        self._gaps = _Rarity(real.gaps, everyone, 2 * real.patients + (real.gaps == 0))
        self._times = _Rarity(real.times, everyone, positions)
        # Tests come in panels, so a kind is as telling as it is rare after the one before.
        setting = _hash(np.roll(real.kinds, 1), real.gaps == 0)
        self._kinds = np.log(_count(setting) / _count(_hash(setting, real.kinds)), dtype=np.float32)
        # Columns repeat each other, so a row that recurs counts for no more than its rarity.
        twins = _count(_hash(real.kinds, *real.cells))
        most = np.log(np.bincount(real.kinds)[real.kinds] / twins, dtype=np.float32)
        self._most = np.where(twins > 1, most, np.float32(np.inf))

    def best(self, file: Events, patients: int, *, is_real: bool = False) -> np.ndarray:
        """2 × patients: the evidence for their best run in the file, and with another partner.

        In a file that `is_real`, nobody is matched with themselves.
        """
        best = np.zeros((2, patients))
        own, theirs = self._proposals(file, is_real)
        if len(own):
            lookup = _Lookup(file)
            parts = np.array_split(np.arange(len(own)), len(own) // _AT_ONCE + 1)
            evidence = np.concatenate([self._extend(own[p], theirs[p], lookup) for p in parts])
            found = pd.DataFrame(
                {"own": self.real.patients[own], "partner": file.patients[theirs], "run": evidence}
            )
            found = found.sort_values("run", ascending=False).drop_duplicates(["own", "partner"])
            found = found.assign(place=found.groupby("own").cumcount()).query("place < 2")
            best[found["place"], found["own"]] = found["run"]
        return best

    def _proposals(self, file: Events, is_real: bool) -> tuple[np.ndarray, np.ndarray]:
        """A real row and a row of the file, for each partner and shift with many votes."""
        real, hits = self.real, []
        thinning = np.uint64(len(real.kinds) // _SEEDED_ROWS + 1)
        for ours, others in zip(_seeds(real, 2, thinning), _seeds(file, 6, thinning), strict=True):
            own, theirs, weight = _equal_keys(ours, others)
            kept = (real.patients[own] != file.patients[theirs]) | (not is_real)
            hits.append((own[kept], theirs[kept], weight[kept]))
        own, theirs, weight = map(np.concatenate, zip(*hits, strict=True))
        shift = np.rint((file.times[theirs] - real.times[own]) / _COARSE)
        groups = pd.factorize(_hash(real.patients[own], file.patients[theirs], shift))[0]
        votes = np.bincount(groups, weight)
        anchors = np.empty(len(votes), int)
        anchors[groups] = np.arange(len(groups))  # of the last seeds, which are the surest
        anchors = anchors[np.argsort(-votes, kind="stable")]
        places = pd.Series(anchors).groupby(real.patients[own[anchors]]).cumcount()
        anchors = anchors[places.to_numpy() < _PROPOSALS]
        return own[anchors], theirs[anchors]

    def _extend(self, own: np.ndarray, theirs: np.ndarray, lookup: "_Lookup") -> np.ndarray:
        """The evidence of the best run of real rows around each proposal."""
        real, file, around = self.real, lookup.file, np.arange(-_REACH, _REACH + 1)
        window = own[:, None] + around
        inside = real.patients.take(window, mode="wrap") == real.patients[own, None]
        inside &= (window >= 0) & (window < len(real.kinds))
        proposal, place = np.nonzero(inside)
        rows, partner = window[inside], file.patients[theirs][proposal]
        due = real.times[rows] + (file.times[theirs] - real.times[own])[proposal]

        # A row's counterpart lies at the shifted time, or else at the same place in the run.
        in_step = np.clip(theirs[proposal] + around[place], 0, len(file.kinds) - 1)
        (merit, found), partners = np.full((2, len(rows)), -np.inf), np.full(len(rows), -1)
        for other in (in_step, *lookup.near(partner, real.kinds[rows], due)):
            late = np.abs(file.times[other] - due)
            fits = (file.patients[other] == partner) & (file.kinds[other] == real.kinds[rows])
            at = np.flatnonzero(fits & ((late <= 2 * _RADII[-1]) | (other == in_step)))
            cells = np.zeros(len(at))
            for rarity, ours, others in zip(self._cells, real.cells, file.cells, strict=True):
                apart = np.abs(ours[rows[at]] - others[other[at]])
                cells += rarity.of(rows[at], apart, _MISSED_CELL)
            cells = np.minimum(cells, self._most[rows[at]])
            rated = cells + (late[at] <= _RADII[0]) - np.minimum(late[at], 1)
            better = rated > merit[at]
            at = at[better]
            merit[at], found[at], partners[at] = rated[better], cells[better], other[at]

        # A row of the file is the counterpart of one real row, the one that it fits best.
        order = np.argsort(-merit, kind="stable")
        found[order[pd.Series(_hash(proposal, partners)[order]).duplicated()]] = -np.inf
        matched, times = np.isfinite(found), file.times[partners]
        follows = np.roll(matched, 1) & (np.diff(proposal, prepend=-1) == 0)
        gap = self._gaps.of(rows, np.abs(np.diff(times, prepend=0) - real.gaps[rows]), _MISSED_ROW)
        unmoved = self._times.of(rows, np.abs(times - real.times[rows]), 0)
        evidence, opening = np.zeros((2, *window.shape))
        evidence[inside] = np.maximum(found + self._kinds[rows] + gap * follows, _MISSED_ROW)
        opening[inside] = found + self._kinds[rows] + unmoved
        # The best stretch, whose first row counts with its time instead of its gap (Kadane).
        best, run = np.zeros(len(own)), np.full(len(own), -np.inf)
        for step in range(len(around)):
            run = np.maximum(run + evidence[:, step], opening[:, step])
            best = np.maximum(best, run)
        return best


class _Lookup:
    """A file's rows by patient, kind and time."""

    def __init__(self, file: Events) -> None:
        self.file = file
        series, keys = pd.factorize(_hash(file.patients, file.kinds))
        self._series, self._start = pd.Index(keys), file.times.min() - 1
        self._span = np.ptp(file.times) + 2
        places = self._places(series, file.times)
        self._order = np.argsort(places, kind="stable")
        self._sorted = places[self._order]

    def near(self, patients: np.ndarray, kinds: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
        """The row before each time, and the next three. The caller checks whose they are."""
        series = self._series.get_indexer(_hash(patients, kinds))
        first = np.searchsorted(self._sorted, self._places(series, times - 1e-4))
        return [self._order.take(first + step, mode="clip") for step in range(-1, 3)]

    def _places(self, series: np.ndarray, times: np.ndarray) -> np.ndarray:
        return series * self._span + np.clip(times - self._start, 0, self._span)


def _seeds(events: Events, lags: int, thinning: np.uint64) -> Iterator[tuple[np.ndarray, ...]]:
    """For each family of seeds, from the vaguest to the surest, its hashes and their first rows.

    The two rows of a pair are up to `lags` apart, so that other rows may lie between them.
    """
    rng, size = np.random.default_rng(0), len(events.kinds)

    def coarse(columns: int) -> np.ndarray:
        chosen = events.cells[rng.permutation(len(events.cells))[:columns]]
        return _hash(events.kinds, *(np.floor(c / _COARSE + rng.random()) for c in chosen))

    def runs(tokens: np.ndarray, *shapes: range, timed: bool = True) -> tuple[np.ndarray, ...]:
        keys, rows = [], []
        for shape in shapes:
            count = max(size - shape[-1], 0)
            parts = [tokens[lag : lag + count] for lag in shape]
            if timed:
                spans = (
                    events.times[lag : lag + count] - events.times[:count] for lag in shape[1:]
                )
                parts += [np.rint(span * 1e4 + 0.123) for span in spans]
            key = _hash(*parts)
            whole = events.patients[:count] == events.patients[size - count :]
            rows.append(np.flatnonzero(whole & (key % thinning == 0)).astype(np.int32))
            keys.append(key[rows[-1]])
        return np.concatenate(keys), np.concatenate(rows)

    exact, pairs = (
        _hash(events.kinds, *events.cells),
        [range(0, n + 1, n) for n in range(1, lags + 1)],
    )
    for columns in (4, 6, 8, 12) if len(events.cells) > 2 else ():
        yield runs(coarse(columns), range(1))
    yield runs(exact, range(1))
    yield runs(coarse(2), range(4), timed=False)
    yield runs(exact, range(3), timed=False)
    yield runs(_hash(coarse(2), events.times), range(1))
    for columns in (1, 3):
        yield runs(coarse(columns), *pairs)
    yield runs(coarse(1), range(3))
    yield runs(coarse(0), range(5))
    yield runs(exact, *pairs)
    yield runs(exact, range(4))


def _equal_keys(
    ours: tuple[np.ndarray, ...], others: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of rows whose hashes are equal and not common, with the weight of its vote."""
    (keys, rows), (their_keys, their_rows) = ours, others
    codes, distinct = pd.factorize(their_keys)
    sizes = np.append(np.bincount(codes), 0)
    found = pd.Index(distinct).get_indexer(keys)
    counts = np.where(sizes[found] <= _COMMONEST_SEED, sizes[found], 0)
    firsts = (np.cumsum(sizes) - sizes)[found] - (np.cumsum(counts) - counts)
    places = np.repeat(firsts, counts) + np.arange(counts.sum())
    theirs = their_rows[np.argsort(codes, kind="stable")[places]]
    return np.repeat(rows, counts), theirs, np.repeat(counts, counts).astype(np.float32) ** -0.5


def _hash(*columns: np.ndarray) -> np.ndarray:
    key = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        bits = column if column.dtype == np.uint64 else (column + 0.0).astype(float).view(np.uint64)
        key = (key ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
        key ^= key >> np.uint64(29)
    return key


def _count(keys: np.ndarray) -> np.ndarray:
    codes = pd.factorize(keys)[0]
    return np.bincount(codes)[codes]
