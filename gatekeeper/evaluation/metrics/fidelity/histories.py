"""How well visits and linked tables keep what lies between their rows."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from gatekeeper.cohort.clean import as_numbers
from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Column, Summary
from gatekeeper.core.usefulness import Correlation
from gatekeeper.evaluation.trial import MetricValue, NotApplicable, Trial

_FEWEST_PATIENTS = 20  # behind a correlation, which the report shows
_MOST_RELATIONS = 12


def rows_per_patient(trial: Trial) -> MetricValue:
    """One minus the Kolmogorov-Smirnov distance of the patients' numbers of rows, by table."""
    real, made = trial.split.members, trial.synthetic
    scores = {
        name: 1 - float(ks_2samp(real.counts(name), made.counts(name), method="asymp").statistic)
        for name in (table.name for table in real.tables if table.repeats)
    }
    if not scores:
        raise NotApplicable("No table has several rows for a patient.")
    mean = float(np.mean(list(scores.values())))
    return MetricValue(mean, mean, scores)


def carry_over(trial: Trial) -> MetricValue:
    return _agreement(trial.cached(carried), "No number is measured at several visits.")


def table_relations(trial: Trial) -> MetricValue:
    return _agreement(trial.cached(relations), "Too few patients have rows in two tables.")


def carried(trial: Trial) -> tuple[Correlation, ...]:
    """For each repeated measurement, the rank correlation of a value with the patient's next."""
    split, found = trial.split, []
    real, made = split.members, trial.synthetic
    for summary in (column.summary for column in split.schema.columns):
        if summary and summary.measure == "change" and real.table(summary.table).time:
            steps, own = _steps(real, summary), _steps(made, summary)
            if steps[PATIENT].nunique() >= max(_FEWEST_PATIENTS, split.smallest_cell):
                name = " ".join(filter(None, [f"{summary.table}:", summary.kind, summary.column]))
                ours, theirs = (_ranked(s[["last", "next"]])[0, 1] for s in (steps, own))
                found.append(Correlation(columns=(name,), real=ours, synthetic=theirs))
    return tuple(found)


def relations(trial: Trial) -> tuple[Correlation, ...]:
    """The strongest real correlations between two tables, as a patient's summary shows them."""
    split = trial.split
    columns = [column for column in split.schema.columns if not column.is_categorical]
    if len(set(map(_table_of, columns))) < 2:
        return ()
    fewest = max(_FEWEST_PATIENTS, split.smallest_cell)
    real, made = (
        _ranked(pd.DataFrame({c.name: as_numbers(rows[c.name]) for c in columns}), least)
        for rows, least in ((split.train, fewest), (trial.uncapped, 2))
    )
    pairs = [
        (a, b)
        for a, b in combinations(range(len(columns)), 2)
        if _table_of(columns[a]) != _table_of(columns[b]) and real[a, b]
    ]
    chosen: list[tuple[int, int]] = []
    for pair in sorted(pairs, key=lambda pair: -abs(real[pair])):
        # No column more than twice, or the length of follow-up would fill the list.
        if all(sum(column in other for other in chosen) < 2 for column in pair):
            chosen.append(pair)
    return tuple(
        Correlation(
            columns=(columns[a].name, columns[b].name), real=real[a, b], synthetic=made[a, b]
        )
        for a, b in chosen[:_MOST_RELATIONS]
    )


def _agreement(found: tuple[Correlation, ...], why_none: str) -> MetricValue:
    if not found:
        raise NotApplicable(why_none)
    error = float(np.mean([abs(each.real - each.synthetic) for each in found]))
    return MetricValue(error, max(1 - error, 0))


def _steps(histories: Cohort, summary: Summary) -> pd.DataFrame:
    rows, kind = histories.rows[summary.table], histories.table(summary.table).kind
    rows = rows[rows[kind] == summary.kind] if summary.kind else rows
    rows = rows.dropna(subset=summary.column)
    values = rows[summary.column].astype(float)
    last = values.groupby(rows[OWNER]).shift()
    return pd.DataFrame({PATIENT: rows[PATIENT], "last": last, "next": values}).dropna()


def _ranked(numbers: pd.DataFrame, fewest: int = 2) -> np.ndarray:
    """To two decimals, since they leave the hospital. 0 where a column never varies."""
    return np.nan_to_num(numbers.rank().corr(min_periods=fewest).to_numpy()).round(2)


def _table_of(column: Column) -> str:
    return column.summary.table if column.summary else MAIN_TABLE
