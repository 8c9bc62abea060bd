"""A made-up extract with every kind of column, and its way from a file to a release."""

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.record import PrivacyBudget
from gatekeeper.core.request import Source
from gatekeeper.drafting import Choices, compose, render
from gatekeeper.formats.documents import load_request
from gatekeeper.formats.private_spelling import as_declared
from gatekeeper.formats.write import write_release
from gatekeeper.synthesis.models.catalogue import CATALOGUE
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.synthesise import TrainingSet, synthesise

SYMPTOMS = ("cough", "fever", "nausea", "pain", "rash")
CODES = ("250.00", "250.0", "345.10", "345.1", "401.9", "428.0", "486", "584.9", "038.9", "786.50")


def hhmm(minutes):
    return [f"{m // 60 % 24:02}:{m % 60:02}" for m in minutes]


def ticked(rng, n, separator=";"):
    ticks = rng.random((n, len(SYMPTOMS))) < (0.5, 0.4, 0.3, 0.25, 0.2)
    return [separator.join(np.array(SYMPTOMS)[row]) or None for row in ticks]


def values(n=2000, seed=0):
    """Columns that each have a kind."""
    rng = np.random.default_rng(seed)
    age, troponin = rng.integers(30, 100, n), rng.lognormal(4, 2, n).round(1)
    start, days = rng.integers(420, 1380, n), pd.bdate_range("2022-01-03", periods=300)
    seen = days[rng.integers(0, 300, n)] + pd.to_timedelta(rng.integers(32, 64, n) * 15, "min")
    nights = np.where(rng.random(n) < 0.4, 0, rng.integers(1, 9, n))
    admitted = pd.Timestamp("2021") + pd.to_timedelta(rng.integers(0, 700, n), "D")
    born = admitted - pd.to_timedelta(age * 365 + rng.integers(0, 365, n), "D")
    return pd.DataFrame({
        "y": (rng.random(n) < age / 150).astype(int),
        "age": np.where(age >= 90, "90+", age),
        "troponin": np.select([troponin < 3, troponin > 1000], ["<3", ">1000"], troponin),
        "diag": rng.choice(CODES, n),
        "marital": rng.choice([1, 2, 3, 77, 99], n, p=[0.5, 0.3, 0.18, 0.01, 0.01]),
        "dose": [f"{2.5 * k:g} mg" for k in rng.integers(1, 40, n)],
        "pulse": np.where(np.arange(n) < 7, 999, rng.normal(75, 12, n).round()).astype(int),
        "cut": hhmm(start),
        "suture": hhmm(start + rng.integers(15, 200, n)),
        "seen": seen,
        "admitted": admitted.strftime("%Y%m%d"),
        "left_date": (admitted - pd.Timestamp("1899-12-30")).days + nights,
        "birth_date": born.strftime("%Y%m%d"),
        "symptoms": ticked(rng, n),
        "ward": rng.choice(["Neuro", "NEURO", "Neuro.", "Ｎｅｕｒｏ", "Surgery"], n,
                           p=[0.4, 0.05, 0.03, 0.02, 0.5]),
    })  # fmt: skip


def relations(n=2000, seed=0, slips=0.0):
    """Columns that keep clinical rules, in all but a share of the rows."""
    rng = np.random.default_rng(seed)

    def slip():
        return rng.random(n) < slips

    shares = (rng.dirichlet([6, 6, 6, 6], n) * 100).round(1)
    shares[:, 0] = (100 - shares[:, 1:].sum(axis=1) + 9 * slip()).round(1)
    followed, relapse = rng.integers(200, 4000, n), rng.random(n) < 0.45
    sex, died = rng.choice(["F", "M"], n), rng.random(n) < 0.15
    death = pd.Series(pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, n), "D"))
    code = rng.zipf(1.3, n) % 120
    return pd.DataFrame({
        "y": rng.integers(0, 2, n),
        **dict(zip(("fat", "protein", "starch", "sugar"), shares.T, strict=True)),
        "to_relapse": np.where(relapse | slip(), (followed * rng.random(n)).round(), followed),
        "followed": followed,
        "relapse": relapse.astype(int),
        "sex": sex,
        "pregnant": np.where((sex == "F") | slip(), rng.choice(["yes", "no"], n), None),
        "died": died.astype(int),
        "death_date": death.where(died ^ slip()),
        "icd": [f"{'CEIJK'[k % 5]}{k // 5 + 10}" for k in code],
        "chapter": np.array(["II", "IV", "IX", "X", "XI"])[(code + slip()) % 5],
    })  # fmt: skip


def drafted(rows, folder, sep=","):
    """The request that `init` writes for these rows, as it reads back; and what `init` says."""
    rows.to_csv(folder / "extract.csv", index=False, sep=sep)
    draft = compose(Source(path=str(folder / "extract.csv")), Choices(target="y"))
    (folder / "request.yaml").write_text(render(draft, folder), encoding="utf-8")
    return load_request(folder / "request.yaml"), " ".join(map(str, draft.warnings))


def synthetic(request, model):
    table, entry = load_cohort(request), CATALOGUE[model]
    budget = PrivacyBudget(epsilon=8, delta=1e-6) if entry.differentially_private else None
    recipe = Recipe(name=model, model=model, title=model, effort="quick", budget=budget)
    training = TrainingSet(
        Cohort.flat(table.schema, table.rows, np.arange(len(table.rows)), request.rules), 5
    )
    return table, synthesise(recipe, training, seed=0).cohort.records


def written(request, table, rows, folder, private=False):
    schema, dialect = table.schema, table.dialect
    if private:
        rows, schema, dialect = as_declared(rows, schema, request.data)
    return write_release(rows, schema, request.output, dialect, folder)


def released(request, model, folder):
    """The file's cells, as text."""
    private = CATALOGUE[model].differentially_private
    return pd.read_csv(written(request, *synthetic(request, model), folder, private), dtype=str)
