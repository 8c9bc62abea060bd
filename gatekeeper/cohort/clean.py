"""Pooling, top-coding and rounding, so that no label or extreme value belongs to a few patients."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.core.kinds import Calendar, Options
from gatekeeper.core.schema import POOLED, Column, Domain, Schema
from gatekeeper.formats.kinds.grid import is_limit, on_grid, step_of

DAY = 86_400
WEEK = 7 * DAY

# Too few patients have a value for any to be shown: every cell becomes missing.
_EMPTY = Domain(categories=())
# Up to this share of rows, rare numeric codes join the most common one and the column stays
# numeric. Above it that would distort the column, and a text label is the lesser harm.
_NEGLIGIBLE = 0.01
_MOST_DECIMALS = 22  # 10**22 is the last power of ten that a double holds exactly


@dataclass(frozen=True)
class Cleaned:
    rows: pd.DataFrame
    changed: dict[str, int]  # cells pooled or top-coded, by column; rounding is not counted


def learn_domains(
    train: pd.DataFrame, patients: np.ndarray, schema: Schema, smallest_cell: int, borrowed: int = 0
) -> dict[str, Domain]:
    """The labels and ranges that at least `smallest_cell` patients stand behind.

    Patients numbered below `borrowed` are synthetic and public. They never fill a cell together
    with real ones, since a recipient could count them and so learn of the rest.
    """
    owners = pd.factorize(np.asarray(patients))[0]
    is_public = np.asarray(patients) < borrowed if borrowed else np.full(len(owners), False)
    domains = {}
    for column in schema.columns:
        cells, present = train[column.name], train[column.name].notna().to_numpy()
        learn = _learn_labels if column.is_categorical else _learn_range
        public, real = _EMPTY, present & ~is_public
        if (shown := present & is_public).any():
            public = learn(cells[shown], owners[shown], column, smallest_cell)
            real &= ~cells.isin(public.categories or ()).to_numpy()
        domains[column.name] = _either(
            public, learn(cells[real], owners[real], column, smallest_cell)
        )
    return domains


def clean(frame: pd.DataFrame, schema: Schema, domains: dict[str, Domain]) -> Cleaned:
    """Bring every cell inside its domain. Idempotent, and blind to all but `domains`."""
    columns, changed = {}, {}
    for column in schema.columns:
        confine = _confine_labels if column.is_categorical else _confine_numbers
        columns[column.name], changed[column.name] = confine(
            frame[column.name], column, domains.get(column.name, Domain())
        )
    return Cleaned(pd.DataFrame(columns, copy=False), changed)


def as_numbers(values: pd.Series) -> np.ndarray:
    """A numeric or temporal column as floats, with dates in seconds since 1970."""
    if values.dtype.kind != "M":
        return values.to_numpy(dtype=float, na_value=np.nan, copy=True)
    seconds = values.to_numpy().astype("datetime64[ms]").astype("int64") / 1000
    return np.where(values.isna(), np.nan, seconds)


def from_numbers(numbers: np.ndarray, column: Column) -> np.ndarray:
    """The inverse of `as_numbers`. A time that pandas cannot hold becomes missing."""
    if not column.is_temporal:
        return numbers
    held = np.abs(numbers) < pd.Timestamp.max.timestamp() - 1
    moments = np.rint(np.where(held, numbers, 0)).astype("int64").astype("datetime64[s]")
    return np.where(held, moments.astype("datetime64[ns]"), np.datetime64("NaT"))


def rounded(numbers: np.ndarray, column: Column, decimals: int | None) -> np.ndarray:
    """Round to whole days, seconds or units, to the kind's grid, or else to `decimals`."""
    if step_of(column):
        near = on_grid(numbers, column)
    elif column.type == "date":
        near = np.rint(numbers / DAY) * DAY
    else:
        near = _round(numbers, decimals if column.type == "number" else 0)
    if column.kind is None:
        return near
    return np.where(is_limit(numbers, column), numbers, near)


def decimals_of(numbers: np.ndarray, owners: np.ndarray, cell: int = 1) -> int | None:
    """The fewest decimals that spell the values of all but fewer than `cell` patients."""
    for decimals in range(_MOST_DECIMALS + 1):
        finer = np.abs(_round(numbers, decimals) - numbers) > 1e-14 * np.abs(numbers)
        numbers, owners = numbers[finer], owners[finer]
        if len(pd.unique(owners)) < cell:
            return decimals
    return None


def _round(numbers: np.ndarray, decimals: int | None) -> np.ndarray:
    if decimals is None or decimals > _MOST_DECIMALS:
        return numbers
    # Beyond this a double has no digit left to round, and scaling it could overflow.
    coarse = np.abs(numbers) >= 2.0**50 / 10.0 ** max(decimals, 0)
    fine = np.round(np.where(coarse, 0, numbers), decimals)
    return np.where(coarse, np.rint(numbers) if decimals <= 0 else numbers, fine) + 0.0


def _either(first: Domain, second: Domain) -> Domain:
    if _EMPTY in (first, second):
        return second if first == _EMPTY else first
    if first.categories and second.categories:
        labels = dict.fromkeys((*first.categories, *second.categories))
        return Domain(categories=tuple(sorted(labels, key=lambda label: label == POOLED)))
    ends = [end for each in (first, second) for end in (each.low, each.high) if end is not None]
    decimals = [each.decimals for each in (first, second) if each.decimals is not None]
    return Domain(low=min(ends), high=max(ends), decimals=max(decimals) if decimals[1:] else None)


def _learn_labels(labels: pd.Series, owners: np.ndarray, column: Column, cell: int) -> Domain:
    codes, found = pd.factorize(labels.to_numpy())
    pairs = pd.unique(owners * len(found) + codes)
    holders = pd.Series(np.bincount(pairs % max(len(found), 1)), pd.Index(found, dtype=object))
    holders = holders.drop(POOLED, errors="ignore").sort_index()
    common = list(holders[holders >= cell].sort_values(ascending=False, kind="stable").index)
    rare = ~_with_fewer_ticks(labels, column, common).isin(common).to_numpy()
    if column.type == "boolean" or len(pd.unique(owners[rare])) < cell:
        return Domain(categories=tuple(common))
    coded = bool(common) and all(label.lstrip("-").isdigit() for label in holders.index)
    if coded and not column.says_what and rare.mean() <= _NEGLIGIBLE:
        return Domain(categories=tuple(common))
    return Domain(categories=(*common, POOLED))


def _learn_range(values: pd.Series, owners: np.ndarray, column: Column, cell: int) -> Domain:
    numbers = as_numbers(values)
    sized = np.isfinite(numbers)
    numbers, owners = numbers[sized], owners[sized]
    if len(pd.unique(owners)) < cell:
        return _EMPTY
    exact = ~is_limit(numbers, column)
    decimals = decimals_of(numbers[exact], owners[exact], cell) if column.type == "number" else 0
    unit = {"date": DAY, "datetime": 60}.get(column.type, 1)
    high = _ceiling(numbers / unit, owners, cell, decimals) * unit
    low = -_ceiling(-numbers / unit, owners, cell, decimals) * unit + 0.0
    if low > high:
        return _EMPTY
    if column.is_temporal:
        return Domain(low=round(low), high=round(high))
    return Domain(low=low, high=high, decimals=decimals)


def _ceiling(numbers: np.ndarray, owners: np.ndarray, cell: int, decimals: int | None) -> float:
    """A figure that `cell` patients reach, and that is either shared by as many or is round."""

    def holders(figure: float) -> int:
        return len(pd.unique(owners[numbers == figure]))

    def below(figure: float, step: float) -> float:
        return float(f"{(math.ceil(figure / step - 1e-9) - 1) * step:.15g}")

    tops = np.full(owners.max() + 1, -np.inf)
    np.maximum.at(tops, owners, numbers)
    tops = np.sort(tops[tops > -np.inf])[::-1]
    edge = float(tops[cell - 1])
    if holders(edge) >= cell:
        return edge
    spread = abs(edge - float(np.median(tops))) or abs(edge) or 1.0
    magnitude = max(math.floor(math.log10(spread)), -300)
    least = -300 if decimals is None else -decimals
    finest = max(magnitude - 2, least)
    # The roundest figure that costs little: few more patients clipped, and little of the range.
    limit = max(tops[min(3 * cell, len(tops)) - 1], edge - spread / 5)
    steps = [
        factor * 10.0**power for power in range(magnitude, finest - 1, -1) for factor in (5, 1)
    ]
    near = [figure for step in steps if (figure := below(edge, step)) >= limit]
    # Then one digit finer, since ten round steps could clip a crowded end by hundreds of patients.
    near.append(below(edge, 10.0**finest))
    for _ in range(9):
        near.append(below(near[-1], 10.0 ** max(magnitude - 3, least)))
    # In a run of consecutive values every figure is someone's, and so says nothing about anyone.
    unowned = (figure for figure in near if not 0 < holders(figure) < cell)
    return min(edge, next(unowned, near[0]))


def _confine_labels(values: pd.Series, column: Column, domain: Domain) -> tuple[pd.Series, int]:
    labels = values.to_numpy(dtype=object, copy=True)
    missing = values.isna().to_numpy()
    labels[missing] = None
    if domain.categories is None:
        return pd.Series(labels, dtype=object), 0
    outside = ~missing & ~values.isin(domain.categories).to_numpy()
    nearest = _with_fewer_ticks(values[outside], column, domain.categories)
    other = POOLED if POOLED in domain.categories else next(iter(domain.categories), None)
    labels[outside] = np.where(nearest.isin(domain.categories), nearest, np.array(other, object))
    return pd.Series(labels, dtype=object), int(outside.sum())


def _with_fewer_ticks(cells: pd.Series, column: Column, common: Sequence[str]) -> pd.Series:
    """A rare combination of options as the largest common one within it, if there is any."""
    kind = column.kind
    if not isinstance(kind, Options):
        return cells
    allowed = {label: kind.ticks(label) for label in common}

    def reduced(cell: str) -> str:
        ticks = kind.ticks(cell)
        # The checksum breaks ties evenly, so that no option is always the one to go.
        within = [
            (len(own), zlib.crc32(f"{cell}{label}".encode()) * 2654435761 % 2**32, label)
            for label, own in allowed.items()
            if own <= ticks
        ]
        return max(within)[2] if within else cell

    return cells.map({cell: reduced(cell) for cell in cells.unique()})


def _confine_numbers(values: pd.Series, column: Column, domain: Domain) -> tuple[np.ndarray, int]:
    numbers = rounded(as_numbers(values), column, domain.decimals)
    confined = within(numbers, column, *bounds_on_grid(column, domain))
    confined[np.isinf(confined) | (domain.categories == ())] = np.nan
    changed = (confined != numbers) & ~np.isnan(numbers)
    return from_numbers(confined, column), int(changed.sum())


def within(numbers: np.ndarray, column: Column, low: float, high: float) -> np.ndarray:
    """Clipped to the bounds. A weekly date moves by whole weeks, and keeps its day and hour."""
    if isinstance(column.kind, Calendar) and column.kind.weekly and high - low >= WEEK:
        early, late = np.maximum(low - numbers, 0), np.maximum(numbers - high, 0)
        numbers = numbers + (np.ceil(early / WEEK) - np.ceil(late / WEEK)) * WEEK
    clipped: np.ndarray = np.clip(numbers, low, high)
    return clipped


def bounds_on_grid(column: Column, domain: Domain) -> tuple[float, float]:
    """A declared or privately estimated bound may lie between two values that the column takes."""
    low = -np.inf if domain.low is None else domain.low
    bounds = np.array([low, np.inf if domain.high is None else domain.high])
    digit = {"number": 10.0 ** -(domain.decimals or 0), "date": DAY}.get(column.type, 1)
    nearest = rounded(bounds, column, domain.decimals)
    inward = np.array([nearest[0] < bounds[0], -float(nearest[1] > bounds[1])])
    moved = nearest + inward * (step_of(column) or digit)
    low, high = rounded(moved, column, domain.decimals)
    return (low, high) if low <= high else (nearest[0], nearest[0])
