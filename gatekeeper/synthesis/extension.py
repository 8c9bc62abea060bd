"""Learning about new patients together with rows that are already released.

A model sees both, with a column that tells them apart, and only the rows that it draws as
newcomers are kept. They borrow strength from the released rows, and no earlier record is read.
"""

import math

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import PATIENT, Cohort, joined
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Column, Domain

_NEW, _OLD = "new", "released"
_FLAG = Column(name="gatekeeper_part", type="category", public=Domain(categories=(_OLD, _NEW)))
# With more, too few of the drawn rows would be newcomers. Neither depends on the newcomers.
_MOST_PATIENTS, _MOST_ROWS = 2000, 20_000
_SPARE = 1.3


def borrowed(released: Cohort) -> Cohort:
    """Return the released patients that a model learns from."""
    count, rows = released.patient_count, sum(map(len, released.rows.values()))
    most = min(_MOST_PATIENTS, math.ceil(count * _MOST_ROWS / rows))
    return released.of(np.random.default_rng(0).permutation(count)[:most])


def flagged(released: Cohort, newcomers: Cohort) -> Cohort:
    both = joined([Cohort(newcomers.tables, released.rows), newcomers])
    main, rows = both.tables[0], both.rows[MAIN_TABLE]
    schema = main.table_schema.model_copy(update={"columns": (*main.table_schema.columns, _FLAG)})
    main = main.model_copy(
        update={"table_schema": schema, "constant": (*main.constant, _FLAG.name)}
    )
    parts = np.where(rows[PATIENT] < released.patient_count, _OLD, _NEW).astype(object)
    rows = rows.assign(**{_FLAG.name: parts})
    return Cohort((main, *both.tables[1:]), both.rows | {MAIN_TABLE: rows})


def rows_to_draw(wanted: int, released: int, newcomers: int) -> int:
    """Return how many rows to draw, so that `wanted` of them are newcomers."""
    return math.ceil(_SPARE * wanted * (released + newcomers) / newcomers)


def newcomers_of(drawn: pd.DataFrame, wanted: int | None) -> pd.DataFrame:
    """A model that draws too few newcomers has its other rows fill the file."""
    new = (drawn[_FLAG.name] == _NEW).to_numpy()
    chosen = np.argsort(~new, kind="stable")[: wanted or max(new.sum(), 1)]
    return drawn.iloc[chosen].reset_index(drop=True).assign(**{_FLAG.name: _NEW})


def unflagged(drawn: Cohort, like: Cohort) -> Cohort:
    main = drawn.rows[MAIN_TABLE].drop(columns=_FLAG.name)
    return Cohort(like.tables, drawn.rows | {MAIN_TABLE: main})
