"""Small made-up tables for the generators' tests."""

import numpy as np
import pandas as pd

from gatekeeper.core.schema import Column, Domain, Schema
from gatekeeper.synthesis.models.catalogue import CATALOGUE
from gatekeeper.synthesis.models.job import Job


def generate(model, job):
    return CATALOGUE[model].generate(job)


def job_for(frame, target, *, public=None, patients=None, rows=None, seed=1, **options):
    def type_of(values):
        if values.dtype.kind == "M":
            return "date" if (values.dropna().dt.hour == 0).all() else "datetime"
        if values.dtype == object:
            return "category"
        return "integer" if (values.dropna() % 1 == 0).all() and values.max() < 1e15 else "number"

    columns = tuple(
        Column(name=name, type=type_of(values), public=(public or {}).get(name, Domain()))
        for name, values in frame.items()
    )
    task = "binary" if frame[target].dtype == object else "numeric"
    schema = Schema(columns=columns, target=target, task=task)
    patients = np.arange(len(frame)) if patients is None else patients
    return Job(schema, frame, patients, rows, seed, **{"effort": "quick"} | options)


def labels(values):
    return pd.Series(values, dtype=object)


def awkward(rows=80):
    rng = np.random.default_rng(0)
    admitted = pd.Timestamp("2150-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    return pd.DataFrame(
        {
            "=age.years": rng.integers(18, 95, rows).astype(float),
            "cost": np.where(rng.random(rows) < 0.4, 0, rng.lognormal(7, 2, rows).round(2)),
            "tiny": np.where(rng.random(rows) < 0.3, np.nan, rng.lognormal(size=rows) * 1e-20),
            "huge": -rng.lognormal(size=rows) * 1e30,
            "constant": 7.0,
            "empty": np.nan,
            "admitted": admitted.where(rng.random(rows) < 0.9),
            "seen": admitted + pd.to_timedelta(rng.integers(0, 9_000, rows), "min"),
            'Größe "x"': labels(rng.choice(np.array(["Crohn's", "None", "01", None]), rows)),
            "code": labels([f"K{code}" for code in rng.integers(0, 300, rows)]),
            "site": labels(["A"] * rows),
            "blank": labels([None] * rows),
            "fell": labels(["1"] * 6 + ["0"] * (rows - 6)),
        }
    )


def ward(rows=1_500):
    """Links that a model should learn: a slope, a rule, a gap that depends on sex, and a sum."""
    rng = np.random.default_rng(0)
    age = rng.normal(70, 10, rows).round()
    male = rng.random(rows) < 0.5
    stay = rng.geometric(0.2, rows).astype(float)
    admitted = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    return pd.DataFrame(
        {
            "age": age,
            "pressure": age + rng.normal(60, 6, rows),
            "sex": labels(np.where(male, "m", "f")),
            "psa": np.where(male, rng.lognormal(size=rows).round(2), np.nan),
            "admitted": admitted,
            "discharged": admitted + pd.to_timedelta(stay, "D"),
            "stay": stay,
            "fell": labels(np.where(age + rng.normal(0, 6, rows) > 76, "yes", "no")),
        }
    )
