import numpy as np
import pandas as pd
import pytest

from gatekeeper.core.record import PrivacyBudget
from gatekeeper.core.schema import Column, Domain, Schema
from gatekeeper.synthesis.models.job import Job


@pytest.fixture
def make_job():
    """A job from columns given as `name=(type, values[, declared])`, the target first."""

    def make(epsilon=8.0, patients=None, rows=None, rows_per_patient=1, **columns):
        schema = Schema(
            columns=tuple(
                Column(name=name, type=kind, public=declared[0] if declared else Domain())
                for name, (kind, _, *declared) in columns.items()
            ),
            target=next(iter(columns)),
            task="binary",
        )
        train = pd.DataFrame({name: spec[1] for name, spec in columns.items()})
        budget = PrivacyBudget(epsilon=epsilon, delta=1e-6, rows_per_patient=rows_per_patient)
        patients = np.arange(len(train)) if patients is None else patients
        return Job(schema, train, patients, rows, seed=0, effort="quick", budget=budget)

    return make


@pytest.fixture
def ward():
    """4,000 patients. Smokers die four times as often as the others."""
    rng = np.random.default_rng(0)
    smoker = rng.random(4000) < 0.4
    died = rng.random(4000) < np.where(smoker, 0.8, 0.2)
    return {
        "died": ("boolean", np.where(died, "1", "0").astype(object)),
        "smoker": ("category", np.where(smoker, "yes", "no").astype(object)),
        "age": ("integer", rng.integers(20, 90, 4000).astype(float)),
    }
