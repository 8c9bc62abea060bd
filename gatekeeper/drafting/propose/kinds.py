"""What the rows add to the kinds that the spellings gave: grids, weekly patterns and stays.

A kind is taken as public, so it keeps no limit or label that only a few patients have.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2

from gatekeeper.cohort.clean import DAY, as_numbers, decimals_of
from gatekeeper.core.forms import PLAIN, Form, form_column
from gatekeeper.core.kinds import AnyKind, Calendar, Clock, Labels, Limit, Quantity
from gatekeeper.core.request import ColumnSpec
from gatekeeper.drafting.propose.rule_search import MOST_EXCEPTIONS, SMALLEST_CELL
from gatekeeper.formats.kinds.grid import is_limit
from gatekeeper.formats.reading.labels import TRUTH

_ON_GRID = 0.995
_FEWEST_STEPS = 5
_BY_CHANCE = 1e-4
_MINUTES_A_DAY = 1440
_CONVENTION = re.compile(r"#|YYYY(-MM)?|-?[\d.]+|\d{4}-\d\d-\d\d")


def refine_kinds(
    specs: Mapping[str, ColumnSpec],
    rows: pd.DataFrame,
    patients: np.ndarray,
    whole: Collection[str] = (),
) -> dict[str, ColumnSpec]:
    """Complete `specs` from the released columns as they read them.

    The columns in `whole`, such as an outcome, are not divided by unit.
    """
    owners = pd.factorize(np.asarray(patients))[0]
    days = {name: _unit_of_time(spec) for name, spec in specs.items() if name in rows}
    timed = {name: as_numbers(rows[name]) for name, day in days.items() if day}
    refined = dict(specs)
    for name in rows.columns.intersection(list(specs), sort=False):
        spec, kind = specs[name], specs[name].kind
        if name in timed:
            alike = {other: times for other, times in timed.items() if days[other] == days[name]}
            kind = _timed(spec, timed[name], owners, _start_of(name, alike, days[name]))
        elif spec.type in Quantity.types and not isinstance(kind, Clock):
            kind = _quantity(spec, as_numbers(rows[name]), owners)
        elif isinstance(kind, Labels):
            common = _shared(rows[name], owners)
            shared = [word for word in kind.spelled if word in common or word.casefold() in TRUTH]
            kind = Labels(spelled=tuple(shared)) if shared else None
        forms = _shared_forms(spec, rows[form_column(name)], owners) if spec.forms else ()
        if name not in whole and (boundary := _between_units(name, spec, rows, owners)):
            units = [Form(pattern=PLAIN, low=boundary), Form(pattern=PLAIN, below=boundary)]
            higher = (rows[name] >= boundary).sum() >= (rows[name] < boundary).sum()
            forms = (*units[:: 1 if higher else -1], *forms[1:])
        refined[name] = spec.model_copy(update={"kind": kind, "forms": forms})
    return refined


def _shared_forms(spec: ColumnSpec, labels: pd.Series, owners: np.ndarray) -> tuple[Form, ...]:
    """Without a word or pattern of a few patients. Dates and codes like 999 are conventions."""
    common, (first, *others) = _shared(labels, owners), spec.forms
    return first, *(f for f in others if f.label in common or _CONVENTION.fullmatch(f.pattern))


def _shared(labels: pd.Series, owners: np.ndarray) -> set[str]:
    """The labels that a whole cell of patients has."""
    holders = pd.Series(owners).groupby(labels.to_numpy()).nunique()
    return set(holders.index[holders >= SMALLEST_CELL])


def _between_units(
    name: str, spec: ColumnSpec, rows: pd.DataFrame, owners: np.ndarray
) -> float | None:
    """A round figure in an empty stretch between two heaps of like shape, as of °C and °F."""
    patterns = [form.label for form in spec.forms if form.size] or [PLAIN]
    marked = spec.as_column(name).written_type == "text"
    if spec.type not in Quantity.types or spec.coarsen or marked or patterns != [PLAIN]:
        return None
    values = rows[name].to_numpy()
    logs, ends = np.sort(np.log(values[values > 0])), SMALLEST_CELL - 1
    if len(logs) < 4 * SMALLEST_CELL or (values < 0).any():
        return None
    place = int(np.diff(logs)[ends:-ends].argmax()) + ends + 1
    lower, upper = logs[:place], logs[place:]
    hole, spreads = upper[0] - lower[-1], sorted((lower.std(), upper.std()))
    low, high = np.exp([lower[-1], upper[0]])
    steps, sides = np.diff(np.exp(np.unique(lower))), values >= (low + high) / 2
    if (
        hole < max(0.2, spreads[1], lower[-1] - lower[-ends], upper[ends] - upper[0])
        or spreads[1] > 2.5 * spreads[0]
        or min(len(steps), len(np.unique(upper))) < _FEWEST_STEPS
        or high - low < 5 * np.median(steps)
        or min(len(set(owners[(values > 0) & side])) for side in (sides, ~sides)) < SMALLEST_CELL
        or _are_two_tests(rows, sides, values > 0, owners)
    ):
        return None
    middle = np.sqrt(low * high)
    figures = (float(f"{middle:.{digits}g}") for digits in (1, 2, 3))
    return next(figure for figure in figures if abs(np.log(figure / middle)) < hole / 4)


def _are_two_tests(
    rows: pd.DataFrame, sides: np.ndarray, known: np.ndarray, owners: np.ndarray
) -> bool:
    """Whether patients have several rows, and a label such as the test's name tells the heaps."""
    if len(set(owners)) == len(owners):
        return False
    labels = (rows[name][known] for name in rows if rows[name].dtype == object)
    return any(pd.Series(sides[known]).groupby(c.to_numpy()).nunique().max() == 1 for c in labels)


def _unit_of_time(spec: ColumnSpec) -> int:
    """A day in the column's own unit, or 0 if it holds no exact times."""
    if spec.coarsen and spec.coarsen.to != "day":
        return 0
    return _MINUTES_A_DAY if isinstance(spec.kind, Clock) else DAY * (spec.type in Calendar.types)


def _with(kind: AnyKind | None, plain: AnyKind, **found: Any) -> AnyKind | None:
    changed = (kind or plain).model_copy(update=found)
    return changed if kind or changed != plain else None


def _quantity(spec: ColumnSpec, numbers: np.ndarray, owners: np.ndarray) -> AnyKind | None:
    limits = tuple(
        limit
        for limit in (spec.kind.limits if isinstance(spec.kind, Quantity) else ())
        if len(pd.unique(owners[numbers == Limit.of(limit).stand_in])) >= SMALLEST_CELL
    )
    column = spec.as_column("")
    measured = np.isfinite(numbers) & ~is_limit(numbers, column)
    step = None if spec.coarsen else _step(numbers[measured], owners[measured])
    return _with(spec.kind, Quantity(), limits=limits, step=step)


def _step(numbers: np.ndarray, owners: np.ndarray) -> float | None:
    """The coarsest grid that all but a few slips lie on, if it is coarser than the last digit."""
    decimals = decimals_of(numbers, owners, SMALLEST_CELL)
    if decimals is None or decimals > 6 or not len(numbers) or np.abs(numbers).max() > 1e9:
        return None
    units = np.rint(numbers * 10**decimals).astype(np.int64)
    distinct, counts = np.unique(units, return_counts=True)
    common = distinct[np.argsort(-counts, kind="stable")]
    for step in sorted({int(np.gcd.reduce(common[:size])) for size in (3, 5, 10, 30, 100)})[::-1]:
        fitting = distinct % max(step, 1) == 0
        on_grid = fitting.sum() >= _FEWEST_STEPS and counts @ fitting >= _ON_GRID * len(units)
        if step > 1 and on_grid:
            # A value that many patients share is no slip, and nor is any beside a dominant one.
            off = counts[~fitting]
            if off.sum() <= 0.02 * (len(units) - counts.max()) and not (off >= SMALLEST_CELL).any():
                return float(round(step / 10**decimals, decimals))
    return None


def _timed(
    spec: ColumnSpec, numbers: np.ndarray, owners: np.ndarray, start: str | None
) -> AnyKind | None:
    present = np.isfinite(numbers)
    numbers, owners = numbers[present], owners[present]
    if isinstance(spec.kind, Clock):
        step = _step(numbers, owners) if spec.type == "integer" else None
        return _with(spec.kind, Clock(), step=step, after=start)
    firsts = numbers[~pd.Series(owners).duplicated().to_numpy()]
    weekly, step = _uneven(firsts // DAY % 7, 7) and np.ptp(firsts) >= 14 * DAY, None
    if spec.type == "datetime" and not spec.coarsen:
        weekly = weekly or _uneven(firsts % DAY // 3600, 24)
        if len(numbers) and np.mean(numbers % 60 == 0) >= _ON_GRID:
            step = _step(numbers % DAY / 60, owners) or 1
            step = step if _MINUTES_A_DAY % step == 0 else 1
    return _with(spec.kind, Calendar(), weekly=bool(weekly), step=step, after=start)


def _uneven(codes: np.ndarray, size: int) -> bool:
    """Beyond chance, by Pearson's test, and by enough to be seen."""
    if len(codes) < 2 * SMALLEST_CELL:
        return False
    shares = np.bincount(codes.astype(int), minlength=size) / len(codes)
    statistic = len(codes) * size * np.sum((shares - 1 / size) ** 2)
    return bool(
        chi2.sf(statistic, size - 1) < _BY_CHANCE and np.abs(shares - 1 / size).sum() > 0.08
    )


def _start_of(name: str, times: Mapping[str, np.ndarray], day: int) -> str | None:
    """The column that this one follows most closely, if it does so in nearly every row."""
    end, found = times[name], []
    ended = np.isfinite(end)
    for place, (other, start) in enumerate(times.items()):
        waits = (end - start)[ended & np.isfinite(start)]
        if other == name or len(waits) < max(SMALLEST_CELL, (1 - MOST_EXCEPTIONS) * ended.sum()):
            continue
        # Whatever follows has the higher mean or the later place, so no two follow each other.
        follows = (waits.mean(), list(times).index(name)) > (0, place)
        if day == _MINUTES_A_DAY and max(np.nanmax(end), np.nanmax(start)) < day:
            waits = np.where(waits < -day / 2, waits + day, waits)
            follows = (np.median(waits), list(times).index(name)) > (0, place)
        elif day == DAY:
            waits = np.where((waits > -DAY) & (end[ended] % DAY == 0).all(), waits.clip(0), waits)
        spread, own = (np.ptp(np.quantile(v, [0.1, 0.9])) for v in (waits, end[ended]))
        if follows and np.mean(waits < 0) <= MOST_EXCEPTIONS and spread < 0.7 * own:
            found.append((spread, other))
    return min(found)[1] if found else None
