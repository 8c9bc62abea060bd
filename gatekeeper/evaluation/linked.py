"""The linked tables behind a comparison's summary rows."""

from dataclasses import replace

from gatekeeper.cohort.cohort import PATIENT, Cohort
from gatekeeper.evaluation.trial import NotApplicable, Split, Trial


def training_histories(split: Split) -> Cohort:
    if split.histories is None:
        raise NotApplicable("The request has no visits or linked tables.")
    return split.histories.of(split.train_patients)


def made_histories(trial: Trial) -> Cohort:
    """The candidate's. The training rows, scored as a candidate, have their own."""
    return trial.histories or trial.split.cached(training_histories)


def by_table(trial: Trial) -> dict[str, Trial]:
    """Each table of several rows a patient as a flat one, if the candidate has rows in it."""
    made = made_histories(trial)
    return {
        name: Trial(split=real, rows=rows[real.schema.names], patients=rows[PATIENT].to_numpy())
        for name, real in trial.split.cached(_real_tables).items()
        if len(rows := made.rows[name]) and real.schema.columns
    }


def _real_tables(split: Split) -> dict[str, Split]:
    assert split.histories
    tables = {}
    for table in (table for table in split.histories.tables if table.repeats):
        rows, schema = split.histories.rows[table.name], table.own_schema
        train, holdout = (
            rows[rows[PATIENT].isin(patients)].reset_index(drop=True)
            for patients in (split.train_patients, split.holdout_patients)
        )
        tables[table.name] = replace(
            split,
            schema=schema,
            train=split.histories.with_traits(train, schema.names),
            holdout=holdout[schema.names],
            train_patients=train[PATIENT].to_numpy(),
            holdout_patients=holdout[PATIENT].to_numpy(),
            histories=None,
        )
    return tables
