"""The real rows as workers get them: written to `work/` by the run, and read back from there."""

import hashlib
import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.request import Request
from gatekeeper.core.schema import Domain, Schema
from gatekeeper.data.clean import learn_domains
from gatekeeper.data.store import read_table, write_table
from gatekeeper.pipeline.files import sha256_of, write_atomically
from gatekeeper.pipeline.sides import Sides
from gatekeeper.pipeline.workspace import Workspace


class _Stored(Frozen):
    table_schema: Schema
    smallest_cell: int
    identifiers: tuple[str, ...]
    request: Request


def write_setting(work: Workspace, sides: Sides, request: Request, smallest_cell: int) -> str:
    """Returns a digest of all that a candidate or a measurement depends on."""
    table = sides.table
    digest = hashlib.sha256()
    for name, side in (("train", sides.train), ("holdout", sides.holdout)):
        path = work.folder / f"{name}.parquet"
        rows = side.rows.assign(**{table.patient_id: side.keys}) if table.patient_id else side.rows
        path.touch(mode=0o600)
        write_table(rows, table.schema, path)
        digest.update(sha256_of(path).encode() + side.patients.tobytes())
    arrays = io.BytesIO()
    np.savez(arrays, train=sides.train.patients, holdout=sides.holdout.patients)
    write_atomically(work.folder / "patients.npz", arrays.getvalue())
    stored = _Stored(
        table_schema=table.schema,
        smallest_cell=smallest_cell,
        identifiers=tuple(sorted(sides.identifiers)),
        request=request,
    )
    write_atomically(work.folder / "setting.json", stored.model_dump_json().encode())
    digest.update(stored.model_dump_json(exclude={"request"}).encode())
    digest.update(request.model_dump_json(include={"rules"}).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class Setting:
    """Each part is read on first use, so that fitting a model never loads the holdout."""

    folder: Path
    digest: str

    @cached_property
    def stored(self) -> _Stored:
        return _Stored.model_validate_json((self.folder / "setting.json").read_bytes())

    @property
    def schema(self) -> Schema:
        return self.stored.table_schema

    @cached_property
    def train(self) -> pd.DataFrame:
        return self.read(self.folder / "train.parquet")

    @cached_property
    def domains(self) -> dict[str, Domain]:
        patients = self.patients("train")
        return learn_domains(self.train, patients, self.schema, self.stored.smallest_cell)

    def patients(self, side: str) -> np.ndarray:
        with np.load(self.folder / "patients.npz", allow_pickle=False) as arrays:
            return arrays[side]

    def read(self, path: Path) -> pd.DataFrame:
        return read_table(path, self.schema)[self.schema.names]
