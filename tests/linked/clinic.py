"""Linked tables as files, taken through `init` and the model of events."""

import numpy as np
import pandas as pd

from gatekeeper.cohort.extract import read_extract
from gatekeeper.cohort.linked.writing import released_tables
from gatekeeper.core.request import Source
from gatekeeper.drafting import Choices, Linking, compose_linked
from gatekeeper.synthesis.histories import TrainingHistories, draw_histories


def draft(folder, tables, times=(), links=(), **choices):
    """The first table is the main one."""
    for name, rows in tables.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    main, *children = tables
    source = Source(path=str(folder / f"{main}.csv"))
    files = [f"{name}={folder / name}.csv" for name in children]
    return compose_linked(
        source, Choices(**choices), Linking.from_flags(source, files, times, links)
    )


def drawn(request, change=lambda patients: patients):
    """The released tables' rows, with the real patients standing in for a model's."""
    table = read_extract(request)
    training = TrainingHistories(table.cohort, 5, "quick")
    made = draw_histories(training, change(table.cohort.records), 0, 0)
    return [part.rows for part in released_tables(made, table, table.identifiers)]


def hospital(patients=500, seed=0):
    """Patients, their stays, and hourly pulses within a stay. Each patient's stays count from 1."""
    rng = np.random.default_rng(seed)
    born = pd.Timestamp("1940-01-01") + pd.to_timedelta(rng.integers(0, 29_500, patients), "D")
    start = born.where(born > "2019", pd.Timestamp("2019"))
    died = start + pd.to_timedelta(rng.integers(200, 1500, patients), "D")
    people = pd.DataFrame(
        {
            "patient_id": [f"H{n:05}" for n in range(patients)],
            "sex": rng.choice(["F", "M"], patients),
            "entered": start + pd.to_timedelta(rng.integers(0, 150, patients), "D"),
            "died": died,
        }
    )
    stays = people.loc[people.index.repeat(rng.integers(0, 4, patients))].reset_index(drop=True)
    span = (stays.died - stays.entered).dt.days
    stays = stays.assign(
        admitted=stays.entered + pd.to_timedelta(rng.integers(0, span), "D"),
        ward=rng.choice(["north", "south", "east"], len(stays)),
    ).sort_values(["patient_id", "admitted"])
    stays = stays.drop_duplicates(["patient_id", "admitted"], ignore_index=True)
    stays["stay"] = stays.groupby("patient_id").cumcount() + 1
    pulses = stays.loc[stays.index.repeat(rng.integers(2, 7, len(stays)))]
    pulses = pulses.assign(minute=60 * pulses.groupby(level=0).cumcount())
    pulses["pulse"] = (
        rng.normal(80, 12, len(stays))[pulses.index] + rng.normal(0, 3, len(pulses))
    ).round()
    return {
        "people": people,
        "stays": stays[["patient_id", "stay", "admitted", "ward"]],
        "pulses": pulses[["patient_id", "stay", "minute", "pulse"]].reset_index(drop=True),
    }
