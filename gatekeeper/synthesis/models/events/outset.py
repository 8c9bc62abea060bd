"""What is settled for an owner before the first visit: how many there are, and their bounds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import PATIENT
from gatekeeper.core.schema import Column
from gatekeeper.formats.frames import with_columns
from gatekeeper.synthesis.models.events.examples import Settings
from gatekeeper.synthesis.models.events.fields import Field, field_of
from gatekeeper.synthesis.models.events.row_model import Known, RowModel, fit_rows, row_coding

_MOST_CONTEXT = 80
_AT_ONCE = 200_000  # owners, to bound the memory


@dataclass(frozen=True, eq=False)
class Context:
    """The owners' columns as features."""

    fields: tuple[Field, ...]

    def of(self, owners: pd.DataFrame) -> Known:
        kinds = np.zeros(len(owners), int)
        values = [field.encode(owners[field.column.name]) for field in self.fields]
        scores = [field.scores(v, kinds) for field, v in zip(self.fields, values, strict=True)]
        labels = [
            v.astype(int) for f, v in zip(self.fields, values, strict=True) if f.labels is not None
        ]
        features = np.column_stack([kinds, *scores]).astype(np.float32)
        return Known(features, kinds, np.empty(0), tuple(labels))


def context_of(columns: list[Column], owners: pd.DataFrame, cell: int) -> Context:
    """Of very many columns, the last ones count: they are the nearest owner's and the newest."""
    kinds, patients = np.zeros(len(owners), int), owners[PATIENT].to_numpy()
    return Context(
        tuple(field_of(c, owners[c.name], kinds, patients, cell) for c in columns[-_MOST_CONTEXT:])
    )


@dataclass(frozen=True, eq=False)
class OwnerColumns:
    """Further columns of the owners, drawn given those that they have."""

    context: Context
    model: RowModel

    def draw(self, owners: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        coding = self.model.coding
        values = np.empty((len(owners), len(coding.fields)))
        for start in range(0, len(owners), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            known = _unrecalled(self.context, owners.iloc[part], len(coding.fields))
            values[part], _ = self.model.draw(known, rng)
        return with_columns(owners, coding.decode(values, np.zeros(len(owners))))


def fit_owner_columns(
    new: list[Column], given: list[Column], owners: pd.DataFrame, settings: Settings
) -> OwnerColumns:
    patients = owners[PATIENT].to_numpy()
    owners = owners[settings.sampled(patients)].reset_index(drop=True)
    cell = settings.smallest_cell
    context, patients = context_of(given, owners, cell), owners[PATIENT].to_numpy()
    known = _unrecalled(context, owners, len(new))
    coding = row_coding(new, owners, None, known.kinds, patients, cell)
    values = coding.encode(owners, np.zeros(len(owners)))
    return OwnerColumns(context, fit_rows(coding, values, known, patients, settings))


def _unrecalled(context: Context, owners: pd.DataFrame, columns: int) -> Known:
    known = context.of(owners)
    nothing = np.full((len(owners), columns, 7), np.nan)
    return Known(known.features, known.kinds, nothing, known.labels)
