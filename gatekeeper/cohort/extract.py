"""Reading a request's data, or an outside file laid out like it, into a cohort."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import PATIENT, Cohort
from gatekeeper.cohort.external_file import read_like, read_synthetic, require_other_patients
from gatekeeper.cohort.linked.joining import Joined, join
from gatekeeper.cohort.linked.rules import breaches
from gatekeeper.cohort.linked.shape import shaped
from gatekeeper.cohort.linked.tables import about, table_requests
from gatekeeper.cohort.omop.fields import misfits
from gatekeeper.cohort.omop.vocabulary import Vocabulary, cdm_notes, with_vocabulary
from gatekeeper.cohort.optout import read_opt_outs
from gatekeeper.cohort.optout_list import Line
from gatekeeper.cohort.roles import id_warnings
from gatekeeper.cohort.source_rows import SourceRows
from gatekeeper.cohort.table import Table, load_cohort, load_table
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import MAIN_TABLE, Request
from gatekeeper.formats.frames import part_of
from gatekeeper.formats.reading.cells import counted


@dataclass(frozen=True, eq=False)
class Extract:
    """Real patients, with what ties them to the source: their keys, and the tables as read."""

    cohort: Cohort
    keys: np.ndarray  # one `str` a patient
    tables: dict[str, Table]  # whole, even where `cohort` is only some of their patients
    warnings: tuple[Problem, ...]
    vocabulary: Vocabulary = field(default_factory=Vocabulary)  # of an OMOP CDM

    @property
    def main(self) -> Table:
        return self.tables[MAIN_TABLE]

    @property
    def source(self) -> SourceRows:
        """What the ledger knows the patients by. It is meant for the whole extract."""
        children = {
            table.name: (rows[PATIENT].to_numpy(), rows[table.table_schema.names])
            for table in self.cohort.tables[1:]
            for rows in [self.cohort.rows[table.name]]
        }
        return replace(self.main.source, children=children)

    @property
    def identifiers(self) -> frozenset[str]:
        return frozenset().union(*(table.identifiers for table in self.tables.values()))

    @property
    def fingerprint(self) -> str:
        prints = " ".join(table.fingerprint for table in self.tables.values())
        return hashlib.sha256(prints.encode()).hexdigest() if len(self.tables) > 1 else prints

    def of(self, chosen: np.ndarray) -> "Extract":
        """Take the flagged patients, in an order that the file's own order does not change."""
        patients = np.flatnonzero(chosen)
        patients = patients[np.argsort(pd.util.hash_array(self.keys[patients]), kind="stable")]
        return replace(self, cohort=self.cohort.of(patients), keys=self.keys[patients])


def read_extract(request: Request) -> Extract:
    """Read the request's data, without those who opted out. Raises InputError."""
    return _read_linked(request) if request.is_linked else _flat(request, load_cohort(request))


def read_holdout(request: Request, path: Path, real: Extract) -> Extract:
    """Read the real patients whom an outside file's maker never saw."""
    opt_outs = read_opt_outs(request)
    if request.is_linked:
        holdout = _read_outside(request, path, real, opt_outs)
    else:
        holdout = _flat(request, read_like(request, path, real.main, opt_outs))
    require_other_patients(_records(real), _records(holdout))
    return holdout


def read_outside_file(
    request: Request, path: Path, real: Extract
) -> tuple[Cohort, tuple[str, ...]]:
    """Read a synthetic cohort that was made elsewhere, and say what a reader should know of it."""
    if not request.is_linked:
        rows, notes = read_synthetic(request, path, real.main)
        return Cohort.flat(real.cohort.schema, rows, rules=request.rules), notes
    made = _read_outside(request, path, real, None)
    notes = ("Its ids were replaced, and only the request's released columns were assessed.",)
    if shared := len(set(made.keys) & set(real.keys)):
        notes += (f"{counted(shared, 'id')} in it equal real ones: do not pass on the original.",)
    if broken := sum(found.rows.sum() for found in breaches(made.cohort, made.cohort.tables)):
        notes += (f"History rules were broken {counted(broken, 'time')} in it as it came.",)
    return made.cohort, (*notes, *(warning.cause for warning in made.warnings))


def _flat(request: Request, table: Table) -> Extract:
    # A patient's rows are sorted by content, so that the order of the file changes nothing.
    patients, keys = pd.factorize(table.patient_keys)
    order = np.lexsort((pd.util.hash_pandas_object(table.rows, index=False), patients))
    rows = part_of(table.rows, table.schema.names, order)
    cohort = Cohort.flat(table.schema, rows, patients[order], request.rules)
    return Extract(cohort, keys, {MAIN_TABLE: table}, table.warnings)


def _records(extract: Extract) -> Table:
    cohort = extract.cohort
    return replace(
        extract.main, rows=cohort.records, patient_keys=extract.keys[cohort.record_patients]
    )


def _read_linked(request: Request) -> Extract:
    requests, read, problems = table_requests(request), {}, []
    for name, own in requests.items():
        try:
            read[name] = load_cohort(own) if name == MAIN_TABLE else load_table(own)
        except InputError as error:
            problems += [about(name, problem) for problem in error.problems]
    InputError.raise_if_any(problems)
    if request.omop:
        InputError.raise_if_any(misfits(request, {name: t.as_read for name, t in read.items()}))
    joined = join(request, read)
    cohort = shaped(Cohort(joined.tables, joined.rows), requests)
    doubts = [
        about(table.file, doubt)
        for table in cohort.tables[1:]
        for rows in [joined.rows[table.name]]
        for doubt in id_warnings(
            cohort.with_traits(rows, table.own_schema.names), rows[PATIENT].to_numpy()
        )
    ]
    vocabulary = Vocabulary()
    if request.omop:
        cohort, vocabulary = with_vocabulary(cohort, request.omop)
        doubts += cdm_notes(request.omop)
    extract = _linked(Joined(cohort.tables, joined.rows, (*joined.warnings, *doubts)), read)
    return replace(extract, vocabulary=vocabulary)


def _read_outside(
    request: Request, main: Path, real: Extract, opt_outs: list[Line] | None
) -> Extract:
    """Read files made elsewhere, laid out like `real`. Each child lies beside `main`."""
    read = {
        name: read_like(own, main, real.main, opt_outs)
        if name == MAIN_TABLE
        else read_like(own, _sibling(request, main, name), real.tables[name], None)
        for name, own in table_requests(request).items()
    }
    with InputError.within(main.name):
        return _linked(join(request, read, like=real.cohort.tables), read)


def _sibling(request: Request, main: Path, name: str) -> Path:
    stem, dot, suffixes = main.name.partition(".")
    if request.omop:
        stem = name.upper() if stem.isupper() else name
    path = main.with_name((stem if request.omop else f"{stem}_{name}") + dot + suffixes)
    if not path.is_file():
        raise InputError(
            f"The table `{name}` is missing: there is no {path.name} beside {main.name}.",
            "Put each linked table there, named as in a release.",
        )
    return path


def _linked(joined: Joined, read: dict[str, Table]) -> Extract:
    warnings = (about(name, warning) for name, table in read.items() for warning in table.warnings)
    return Extract(
        cohort=Cohort(joined.tables, joined.rows),
        keys=pd.unique(read[MAIN_TABLE].patient_keys),
        tables={name: t if name == MAIN_TABLE else _without_source(t) for name, t in read.items()},
        warnings=(*warnings, *joined.warnings),
    )


def _without_source(child: Table) -> Table:
    """Let go of a joined table's keys and withheld columns, which are most of its memory."""
    rows, keys = pd.DataFrame(), np.empty(0, object)
    source = replace(child.source, rows=rows, patient_keys=keys)
    return replace(child, as_read=rows, patient_keys=keys, source=source)
