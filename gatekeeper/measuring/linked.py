"""The linked tables behind a comparison's summary rows."""

from dataclasses import replace

from gatekeeper.data.linked.histories import PATIENT, Histories
from gatekeeper.measuring.comparison import Comparison, NotApplicable, RealData


def training_histories(real_data: RealData) -> Histories:
    if real_data.histories is None:
        raise NotApplicable("The request has no visits or linked tables.")
    return real_data.histories.of(real_data.train_patients)


def made_histories(comparison: Comparison) -> Histories:
    """The candidate's. The training rows, scored as a candidate, have their own."""
    return comparison.histories or comparison.real_data.cached(training_histories)


def by_table(comparison: Comparison) -> dict[str, Comparison]:
    """Each table of several rows a patient as a flat one, if the candidate has rows in it."""
    made = made_histories(comparison)
    return {
        name: Comparison(
            real_data=real, rows=rows[real.schema.names], patients=rows[PATIENT].to_numpy()
        )
        for name, real in comparison.real_data.cached(_real_tables).items()
        if len(rows := made.rows[name]) and real.schema.columns
    }


def _real_tables(real_data: RealData) -> dict[str, RealData]:
    assert real_data.histories
    tables = {}
    for table in (table for table in real_data.histories.tables if table.repeats):
        rows, schema = real_data.histories.rows[table.name], table.own_schema
        train, holdout = (
            rows[rows[PATIENT].isin(patients)].reset_index(drop=True)
            for patients in (real_data.train_patients, real_data.holdout_patients)
        )
        tables[table.name] = replace(
            real_data,
            schema=schema,
            train=real_data.histories.with_traits(train, schema.names),
            holdout=holdout[schema.names],
            train_patients=train[PATIENT].to_numpy(),
            holdout_patients=holdout[PATIENT].to_numpy(),
            histories=None,
        )
    return tables
