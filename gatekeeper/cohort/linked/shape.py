"""Working out what a request leaves unsaid: constant columns, bounds in time, and kinds of row."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers
from gatekeeper.cohort.cohort import OWNER, Cohort, Layout
from gatekeeper.core.errors import Problem
from gatekeeper.core.request import MAIN_TABLE, Timing

_SLIPS = 0.02  # of the patients: typing errors in a column that is constant all the same
_STRAYS = 0.005  # of the rows: beyond a bound that holds all the same
_FEWEST = 5
_NARROW = 3  # columns that vary


def shaped(table: Layout, said: Timing, histories: Cohort) -> Layout:
    """`histories` holds the table's rows, and the finished tables above it."""
    rows, is_main = histories.rows[table.name], table.name == MAIN_TABLE
    others = [name for name in table.table_schema.names if name != table.time]
    if not table.repeats:
        return table.model_copy(update={"constant": tuple(others), "inherited": tuple(others)})
    owners = _lasting_columns(table, histories).iloc[rows[OWNER]].reset_index(drop=True)
    constant = said.constant
    if constant is None:
        constant = tuple(name for name in others if _is_constant(rows[name], rows[OWNER]))
    inherited = constant if is_main else _inherited(rows[others], owners)
    constant = tuple(name for name in others if name in (*constant, *inherited))
    after, until = said.after, said.until
    if table.time:
        limits = dict(owners.items()) | {name: rows[name] for name in constant}
        times = rows[table.time]
        if after is None:
            after = tuple(name for name in limits if _bounds(times, limits[name], -1))
        if until is None:
            until = tuple(name for name in limits if _bounds(times, limits[name], 1))
    table = table.model_copy(
        update={
            "constant": constant,
            "inherited": inherited,
            "after": after or (),
            "until": until or (),
        }
    )
    return table.model_copy(update={"kind": _kind(table, rows)})


def timing_problems(table: Layout, said: Timing, histories: Cohort) -> Iterator[Problem]:
    """Of a table that has been shaped."""
    rows = histories.rows[table.name]
    for name in said.constant or ():
        if name not in table.constant:
            yield Problem(
                cause=f"`constant` names `{name}`, which is the time or is not released.",
                fix="Take it off the list.",
            )
    limits = dict(_lasting_columns(table, histories).items())
    limits |= {name: rows[name] for name in table.constant}
    for name in (*(said.after or ()), *(said.until or ())):
        if not table.time or name not in limits or limits[name].dtype != rows[table.time].dtype:
            yield Problem(
                cause=f"`{name}` cannot bound the table's times.",
                fix="Set `time`, and name a released column of the same type that is constant "
                "or belongs to the linked table.",
            )


def _lasting_columns(table: Layout, histories: Cohort) -> pd.DataFrame:
    """The owners' columns, without what is true of a patient's first visit only."""
    owners, main = histories.owners(table.owner), histories.tables[0]
    passing = () if table.owner else set(main.table_schema.names) - set(main.constant)
    return owners[[name for name in owners if name not in passing and not name.startswith(" ")]]


def _is_constant(values: pd.Series, owners: pd.Series) -> bool:
    """Whether it hardly ever changes, and not merely because one value is all but universal."""
    codes = pd.factorize(values.to_numpy())[0]
    shuffled = np.random.default_rng(0).permutation(codes)
    several = int((owners.value_counts() > 1).sum())
    for gaps_count in (True, False):
        (changed, compared), (by_chance, _) = (
            _changes(c if gaps_count else np.where(c < 0, np.nan, c), owners)
            for c in (codes, shuffled)
        )
        enough = compared >= max(_FEWEST, several / 2)
        if enough and changed <= min(_SLIPS * compared, by_chance / 20):
            return True
    return False


def _changes(codes: np.ndarray, owners: pd.Series) -> tuple[int, int]:
    """How many owners have two different values, and how many have two values at all."""
    each = pd.Series(codes).groupby(owners).agg(["min", "max", "count"])
    return int((each["min"] < each["max"]).sum()), int((each["count"] > 1).sum())


def _inherited(rows: pd.DataFrame, owners: pd.DataFrame) -> tuple[str, ...]:
    def agreement(name: str) -> float:
        own, theirs = rows[name], owners[name]
        same = np.isclose(own, theirs) if own.dtype.kind == "f" else own == theirs
        return float((same | (own.isna() & theirs.isna())).mean())

    shared = [name for name in rows if name in owners and rows[name].dtype == owners[name].dtype]
    return tuple(name for name in shared if len(rows) and agreement(name) >= 1 - _STRAYS)


def _bounds(times: pd.Series, limits: pd.Series, side: int) -> bool:
    """Whether the times keep to one side of a column, which other patients' times would not."""
    known = limits.notna().to_numpy()
    if limits.dtype != times.dtype or known.sum() < 4 * _FEWEST:
        return False
    moments, limit = as_numbers(times), as_numbers(limits)[known]
    others = np.random.default_rng(0).permutation(moments)[known]
    beyond, by_chance = (np.mean(side * (t - limit) > 0) for t in (moments[known], others))
    return bool(beyond <= _STRAYS and by_chance >= max(10 * beyond, _STRAYS))


def _kind(table: Layout, rows: pd.DataFrame) -> str | None:
    """In a list of tests or diagnoses, the most telling label. A table of visits has none."""
    schema = table.table_schema
    labels = [name for name in table.varying if schema.column(name).is_categorical]
    crowded = not table.time or rows.duplicated([OWNER, table.time]).mean() > 0.2
    if table.name == MAIN_TABLE and not (table.time and crowded):
        return None
    if not labels or not (crowded or len(table.varying) <= _NARROW):
        return None

    def entropy(name: str) -> float:
        shares = rows[name].value_counts(normalize=True, dropna=False)
        return float(-(shares * np.log(shares)).sum())

    return max(labels, key=entropy)
