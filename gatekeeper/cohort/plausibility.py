"""Columns whose released values a clinician would not believe, beside the source's.

Each test looks at one column, and allows for chance. Only its name and the reason come out.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from gatekeeper.cohort.clean import DAY, POOLED, as_numbers
from gatekeeper.core.kinds import Options
from gatekeeper.core.schema import Column, Schema
from gatekeeper.core.usefulness import Implausible, Oddity
from gatekeeper.formats.kinds.grid import is_limit

_NOTABLE = 0.05  # of a column's values
_LARGE = 0.1
_FAR = 0.2  # between two distributions
_WIDE_HOLE = 0.3  # of the range
_FEWEST_VALUES = 30


def implausible(
    real: pd.DataFrame, released: pd.DataFrame, schema: Schema, smallest_cell: int
) -> tuple[Implausible, ...]:
    found = {
        c.name: tuple(_oddities(real[c.name], released[c.name], c, smallest_cell))
        for c in schema.columns
    }
    return tuple(Implausible(column=name, oddities=odd) for name, odd in found.items() if odd)


def _oddities(real: pd.Series, made: pd.Series, column: Column, cell: int) -> Iterator[Oddity]:
    lost = made.isna().all() and real.count() >= _FEWEST_VALUES
    if lost or _differ(real.isna().to_numpy(), made.isna().to_numpy(), _LARGE):
        yield "gaps"
    real, made = real.dropna(), made.dropna()
    if min(len(real), len(made)) < _FEWEST_VALUES:
        return
    if column.is_categorical:
        yield from _of_labels(real, made, column)
    else:
        yield from _of_numbers(as_numbers(real), as_numbers(made), column, cell)


def _of_labels(real: pd.Series, made: pd.Series, column: Column) -> Iterator[Oddity]:
    if (made == POOLED).mean() - (real == POOLED).mean() > _LARGE:
        yield "pooled"
    if _invented(real.to_numpy(), made[made != POOLED].to_numpy()):
        yield "invented"
    real_shares, made_shares = (side.value_counts(normalize=True) for side in (real, made))
    if isinstance(kind := column.kind, Options):
        real_shares, made_shares = (
            pd.DataFrame({"tick": side.index.map(lambda c: list(kind.ticks(c))), "share": side})
            .explode("tick")
            .groupby("tick")["share"]
            .sum()
            for side in (real_shares, made_shares)
        )
    # Labels that were pooled are missing from the file by design.
    differences = made_shares.drop(POOLED, errors="ignore").sub(real_shares, fill_value=0)
    if POOLED in made_shares:
        differences = differences[differences.index.isin(made_shares.index)]
    spread = real_shares.reindex(differences.index, fill_value=0).clip(upper=0.5)
    error = np.sqrt(spread * (1 / len(real) + 1 / len(made)))
    beyond = (differences.abs() - 2 * error).clip(lower=0)
    if beyond.max() > _NOTABLE if isinstance(kind, Options) else beyond.sum() / 2 > _LARGE:
        yield "shares"


def _of_numbers(real: np.ndarray, made: np.ndarray, column: Column, cell: int) -> Iterator[Oddity]:
    # Capping takes a few cells of patients off each end.
    capped = 6 * cell / len(real) + 3 / len(made)
    missed = np.mean((real < made.min()) | (real > made.max()))
    beyond = np.mean((made < real.min()) | (made > real.max()))
    if missed > _NOTABLE + capped or beyond > _NOTABLE + 6 / len(real):
        yield "range"
    if _invented(real, made) or _fills_a_hole(real, made, cell):
        yield "invented"
    if column.is_temporal and not column.period and _out_of_hours(real, made):
        yield "hours"
    distance = ks_2samp(real, made, method="asymp").statistic
    censored = _differ(is_limit(real, column), is_limit(made, column), _NOTABLE)
    if censored or distance > _FAR + 1.4 * np.sqrt(1 / len(real) + 1 / len(made)):
        yield "shares"


def _differ(real: np.ndarray, made: np.ndarray, by: float) -> bool:
    """Whether two shares are further apart than `by`, and two standard errors."""
    error = np.sqrt(real.var() / len(real) + made.var() / len(made))
    return bool(abs(real.mean() - made.mean()) > by + 2 * error)


def _invented(real: np.ndarray, made: np.ndarray) -> bool:
    """New values, where fresh patients bring hardly any (Good 1953: as many as occur once)."""
    counts = pd.Series(real).value_counts()
    expected = (counts == 1).sum() / len(real)
    new = ~pd.Series(made).isin(counts.index)
    return bool(len(made) and expected < _LARGE and new.mean() > _NOTABLE + 3 * expected)


def _fills_a_hole(real: np.ndarray, made: np.ndarray, cell: int) -> bool:
    """Values in a wide stretch that the source leaves empty, as between 130 and a code of 999."""
    distinct = np.unique(real)
    if len(distinct) < 2:
        return False
    place = int(np.diff(distinct).argmax())
    low, high = distinct[place], distinct[place + 1]
    margin = (high - low) / 10
    inside = ((made > low + margin) & (made < high - margin)).sum()
    both_sides = min((real <= low).sum(), (real >= high).sum()) >= cell
    return bool(high - low > _WIDE_HOLE * np.ptp(real) and both_sides and inside >= 3)


def _out_of_hours(real: np.ndarray, made: np.ndarray) -> bool:
    """Values on the weekdays, or in the hours, that the source all but avoids."""
    for unit, size in ((DAY, 7), (3600, 24)):
        held, drawn = ((side // unit % size).astype(int) for side in (real, made))
        quiet = np.bincount(held, minlength=size) < 0.1 * len(real) / size
        if len(real) >= 10 * size and _differ(quiet[held], quiet[drawn], _NOTABLE):
            return True
    return False
