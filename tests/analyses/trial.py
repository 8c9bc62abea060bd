"""A made-up trial with three arms, and its analyses."""

import numpy as np
import pandas as pd
from scipy.special import expit

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.analysis import Analysis, read_entry
from gatekeeper.core.schema import Column, Schema
from gatekeeper.evaluation.trial import Split, Trial

COX = Analysis(kind="cox", time="d.time", event="died", exposure="trial arm", adjust=["age"])
LINEAR = Analysis(kind="linear", outcome="change", exposure="treated", adjust=["age", "sex"])
LOGISTIC = Analysis(kind="logistic", outcome="relapse", exposure="age", adjust=["trial arm"])


def simulated(rows, seed, strength=1.0):
    random = np.random.default_rng(seed)
    age, arm = random.normal(60, 10, rows).round(), random.integers(0, 3, rows)
    risk = strength * ((age - 60) / 20 - np.array([0, 0.9, 0.6])[arm])
    until, end = random.exponential(30 / np.exp(risk)), random.uniform(10, 60, rows)
    return pd.DataFrame(
        {
            "age": np.where(random.random(rows) < 0.05, np.nan, age),
            "sex": random.choice(["F", "M"], rows).astype(object),
            "trial arm": arm.astype(float),
            "treated": (arm > 0).astype(float),
            "d.time": np.ceil(np.minimum(until, end)),
            "died": (until < end).astype(float),
            "change": (2 * risk + random.normal(0, 2, rows)).round(1),
            "relapse": np.where(random.random(rows) < expit(risk), "yes", "no").astype(object),
        }
    )


def declared(formula, **keys):
    names = simulated(1, 0).columns
    return Analysis.model_validate(read_entry({"formula": formula, **keys}, names))


def cohort_of(rows, *analyses, patients=None, rules=()):
    return Cohort.flat(schema_of(rows, *analyses), rows, patients, rules)


def schema_of(rows, *analyses):
    types = {"O": "category", "f": "number", "M": "date"}
    columns = [Column(name=name, type=types[rows[name].dtype.kind]) for name in rows]
    return Schema(columns=columns, analyses=analyses)


def trial(train, rows, *analyses, patients=None):
    patients = np.arange(len(train)) if patients is None else patients
    real = Split.from_rows(
        schema=schema_of(train, *analyses),
        train=train,
        holdout=train[:0],
        train_patients=patients,
        holdout_patients=patients[:0],
        smallest_cell=5,
        seed=0,
        scratch=None,
    )
    return Trial.from_rows(real, rows)
