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


def written(folder, stem, tables):
    """Save tables under the names of a release, and return the first one's path."""
    for place, (name, rows) in enumerate(tables.items()):
        rows.to_csv(folder / f"{stem}{f'_{name}' * bool(place)}.csv", index=False)
    return folder / f"{stem}.csv"


def admissions(patients=900, seed=0):
    """Patients, their stays, a stay's procedures, and results in and outside a stay."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(
        {
            "patient_id": [f"A{seed}-{n:05}" for n in range(patients)],
            "sex": rng.choice(["F", "M"], patients),
            "age": rng.integers(25, 90, patients),
            "bmi": rng.normal(27, 4, patients).round(1),
        }
    )
    people["dead"] = (rng.random(patients) < people.age / 160).astype(int)
    stays = people.loc[people.index.repeat(rng.integers(0, 4, patients))]
    nights, pause = rng.integers(1, 15, len(stays)), rng.integers(1, 90, len(stays))
    day = pd.Series(nights + pause, stays.index).groupby(level=0).cumsum()
    day += rng.integers(0, 600, patients)[day.index]
    left = pd.Timestamp("2021") + pd.to_timedelta(day, "D")
    fatal = ~stays.index.duplicated("last") & (stays.dead == 1) & (rng.random(len(stays)) < 0.6)
    stays = stays.assign(
        stay_id=[f"C{seed}-{n:05}" for n in range(len(stays))],
        admitted=left - pd.to_timedelta(nights, "D").to_numpy(),
        left=left,
        nights=nights,
        went=np.where(fatal, "died", rng.choice(["home", "transfer"], len(stays))),
    )
    each = stays.groupby(level=0)
    later = pd.to_timedelta(rng.integers(5, 300, patients), "D")
    last = each.left.max().reindex(people.index).fillna(pd.Timestamp("2022-06-01"))
    in_hospital = (each.went.last() == "died").reindex(people.index, fill_value=False)
    people["death"] = last.where(in_hospital, last + later).where(people.dead == 1)
    people["stay_count"] = each.size().reindex(people.index, fill_value=0)
    people["all_nights"] = each.nights.sum().reindex(people.index, fill_value=0)

    stays = stays.reset_index(drop=True)
    done = stays.loc[stays.index.repeat(rng.integers(1, 4, len(stays)))]
    line = done.groupby(level=0).cumcount()
    code = (rng.integers(0, 8, len(stays))[done.index] + 3 * line) % 8
    names = np.array(["scan", "biopsy", "stent", "cast", "drain", "suture", "scope", "graft"])[code]
    done = done.assign(
        line=line + 1, done=np.where((code == 0) & (done.sex == "F"), "smear", names)
    )
    tests = stays.sample(frac=1.5, replace=True, random_state=seed)
    tests = tests.assign(taken=tests.admitted + pd.to_timedelta(rng.integers(0, tests.nights), "D"))
    before = people.sample(frac=0.3, random_state=seed).assign(stay_id=None)
    before["taken"] = pd.Timestamp("2021") - pd.to_timedelta(rng.integers(1, 300, len(before)), "D")
    tests = pd.concat([tests, before])[["patient_id", "stay_id", "taken"]]
    return {
        "people": people,
        "stays": stays[["stay_id", "patient_id", "admitted", "left", "nights", "went"]],
        "procedures": done[["stay_id", "line", "done"]],
        "tests": tests.assign(sodium=rng.normal(139, 4, len(tests)).round(1)),
    }
