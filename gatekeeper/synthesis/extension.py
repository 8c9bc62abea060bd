"""Learning about new patients together with rows that are already released.

A model sees both, with a column that tells them apart, and only the drawn rows that are like the
newcomers are kept. They borrow strength from the released rows, and no earlier record is read.
"""

import math

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gatekeeper.analyses.figures import Aims
from gatekeeper.cohort.clean import as_numbers
from gatekeeper.cohort.cohort import PATIENT, Cohort, with_released
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.reuse import MOST_BORROWED
from gatekeeper.core.schema import Column, Domain
from gatekeeper.synthesis import steering
from gatekeeper.synthesis.models.job import Job

_NEW, _OLD = "new", "released"
_FLAG = Column(name="gatekeeper_part", type="category", public=Domain(categories=(_OLD, _NEW)))
_MOST_ROWS = 20_000  # that are borrowed. With more, too few of the drawn rows would be newcomers.
_FEW_NEWCOMERS = 2000
_SPARE = 1.3
_POOL = 3  # times the rows that are wanted, to choose them from
_RELEASED_FIGURES = 300
_MOST_CLASSES = 10  # of a target whose shares are followed even without clear drift
_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)
_FALSE_DRIFT = 0.05  # the chance of finding any where there is none


def borrowed(released: Cohort) -> Cohort:
    """Return the released patients that a model learns from.

    They are the earliest. Later rows come from a model of those, and errors would add up.
    """
    count, rows = released.patient_count, sum(map(len, released.rows.values()))
    most = min(MOST_BORROWED, math.ceil(count * _MOST_ROWS / rows))
    return released.of(np.arange(min(most, count)))


def flagged(released: Cohort, newcomers: Cohort) -> Cohort:
    both = with_released(newcomers, released)
    main, rows = both.tables[0], both.rows[MAIN_TABLE]
    schema = main.table_schema.model_copy(update={"columns": (*main.table_schema.columns, _FLAG)})
    main = main.model_copy(
        update={"table_schema": schema, "constant": (*main.constant, _FLAG.name)}
    )
    parts = np.where(rows[PATIENT] < both.borrowed, _OLD, _NEW).astype(object)
    rows = rows.assign(**{_FLAG.name: parts})
    return Cohort((main, *both.tables[1:]), both.rows | {MAIN_TABLE: rows}, both.borrowed)


def unflagged(drawn: Cohort, like: Cohort) -> Cohort:
    main = drawn.rows[MAIN_TABLE].drop(columns=_FLAG.name)
    return Cohort(like.tables, drawn.rows | {MAIN_TABLE: main})


def rows_to_draw(wanted: int, released: int, newcomers: int) -> int:
    """Return how many rows to draw, so that `wanted` of them are newcomers."""
    return math.ceil(_SPARE * wanted * (released + newcomers) / newcomers)


def newcomers_of(drawn: pd.DataFrame, wanted: int | None, job: Job) -> pd.DataFrame:
    """Return the drawn rows that stand for the newcomers. If they are too few, others fill up.

    Among few newcomers, a model takes their chance differences for drift, and so gives them away.
    Its flag is then replaced, unless the model is private and nothing else may read their rows.
    """
    chances = (drawn[_FLAG.name] == _NEW).to_numpy(float)
    wanted = wanted or max(int(chances.sum()), 1)
    steady = None
    if not job.budget and (job.train[_FLAG.name] == _NEW).sum() < _FEW_NEWCOMERS:
        chances, steady = _chances_of_being_new(drawn, job)
    # Sequential Poisson sampling (Ohlsson 1998): each row is kept in proportion to its chance.
    order = np.argsort(-chances / (1 - np.random.default_rng(job.seed).random(len(drawn))))
    kept = np.arange(min(wanted, len(drawn)))
    if steady is not None and len(drawn) >= 2 * _POOL * wanted:
        kept = _like(steady, drawn.iloc[order[: _POOL * wanted]], wanted, job)
    return drawn.iloc[np.sort(order[kept])].reset_index(drop=True).assign(**{_FLAG.name: _NEW})


def _like(released: pd.DataFrame, pool: pd.DataFrame, wanted: int, job: Job) -> np.ndarray:
    """Choose rows that keep the released rows' associations, which a model of them weakens."""
    schema = job.schema.model_copy(update={"analyses": ()})
    aims = Aims(Cohort.flat(schema, released), job.smallest_cell, _RELEASED_FIGURES)
    return steering.choose(Cohort.flat(schema, pool), wanted, aims, job.seed)


def _chances_of_being_new(drawn: pd.DataFrame, job: Job) -> tuple[np.ndarray, pd.DataFrame | None]:
    """Fit a logistic model on the target and, by forward selection, on what clearly drifted.

    If nothing did, also return the released rows, repeated to give the newcomers' target shares.
    """
    from sklearn.linear_model import LogisticRegression

    new = (job.train[_FLAG.name] == _NEW).to_numpy()
    both = pd.concat([job.train, drawn], ignore_index=True)
    columns = [column for column in job.schema.columns if column.name != _FLAG.name]
    marks = [_marks(both[c.name], c, np.flatnonzero(new)) for c in columns]
    names = np.repeat([c.name for c in columns], [each.shape[1] for each in marks])
    known, asked = np.split(np.hstack(marks), [len(new)])
    chosen = (names == job.schema.target) & (np.sum(names == job.schema.target) <= _MOST_CLASSES)
    clear = -ndtri(_FALSE_DRIFT / (2 * len(names)))  # in standard errors, by Bonferroni
    fitted, chances, drifted = np.full(len(known), new.mean()), np.ones(len(asked)), False
    while True:
        if chosen.any():
            model = LogisticRegression(C=100, solver="newton-cholesky").fit(known[:, chosen], new)
            fitted, chances = (model.predict_proba(x[:, chosen])[:, 1] for x in (known, asked))
        variances = fitted * (1 - fitted)
        centred = known - np.average(known, axis=0, weights=variances)
        scores = ~chosen * np.abs((new - fitted) @ centred) / np.sqrt(variances @ centred**2 + 0.1)
        if scores.max() < clear:
            break
        chosen[scores.argmax()] = drifted = True
    odds = (fitted / (1 - fitted))[~new]
    if drifted or fitted.max() > _POOL * new.mean():  # such as a class that no released row has
        return chances, None
    repeats = np.diff(np.rint(np.cumsum(odds / odds.mean())), prepend=0).astype(int)
    return chances, job.train.iloc[np.repeat(np.flatnonzero(~new), repeats)]


def _marks(values: pd.Series, column: Column, newcomers: np.ndarray) -> np.ndarray:
    """Return yes-or-no columns: one for each label, or for a number's bands and missing values."""
    if column.is_categorical:
        return pd.get_dummies(values, dummy_na=values.hasnans).to_numpy(bool)
    numbers = as_numbers(values)
    cuts = pd.Series(numbers[newcomers]).quantile(_QUANTILES).unique()
    return np.column_stack([np.isnan(numbers), numbers[:, None] > cuts])
