"""A linked request's data as one row a patient, with every patient's history beside it."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gatekeeper.cohort.cohort import PATIENT, Cohort
from gatekeeper.cohort.external_file import read_like, require_other_patients
from gatekeeper.cohort.linked.joining import Joined, join
from gatekeeper.cohort.linked.shape import shaped, timing_problems
from gatekeeper.cohort.linked.tables import about, naming, table_requests
from gatekeeper.cohort.optout import read_opt_outs
from gatekeeper.cohort.optout_list import Line
from gatekeeper.cohort.roles import id_warnings
from gatekeeper.cohort.table import Table, load_cohort, load_table
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import MAIN_TABLE, Request
from gatekeeper.formats.reading.cells import counted


@dataclass(frozen=True)
class LinkedCohort:
    histories: Cohort  # its patients are in the order of the table's rows
    read: dict[str, Table]  # each table by itself, before it was linked


def load_patients(request: Request) -> Table:
    """As `load_cohort`, for any request. With histories, a patient's row is their first."""
    if not request.is_linked:
        return load_cohort(request)
    requests, read, problems = table_requests(request), {}, []
    for name, own in requests.items():
        try:
            read[name] = load_cohort(own) if name == MAIN_TABLE else load_table(own)
        except InputError as error:
            problems += [about(name, problem) for problem in error.problems]
    InputError.raise_if_any(problems)
    joined = join(request, read)
    tables = list(joined.tables)
    for place, table in enumerate(tables):
        said = requests[table.file]
        with naming(table.file):
            if joined.rows[table.name].empty:
                raise InputError("None of its rows belongs to a patient.", "Check its `link`.")
            tables[place] = shaped(table, said, Cohort(tuple(tables), joined.rows))
            if table.name == table.file:
                so_far = Cohort(tuple(tables), joined.rows)
                InputError.raise_if_any(timing_problems(tables[place], said, so_far))
    histories = Cohort(tuple(tables), joined.rows)
    doubts = [
        about(table.file, doubt)
        for table in tables[1:]
        for rows in [joined.rows[table.name]]
        for doubt in id_warnings(
            histories.with_traits(rows, table.own_schema.names), rows[PATIENT].to_numpy()
        )
    ]
    return _by_patient(Joined(tuple(tables), joined.rows, (*joined.warnings, *doubts)), read)


def read_linked_holdout(request: Request, path: Path, real: Table) -> Table:
    holdout = _read_outside(request, path, real, read_opt_outs(request))
    require_other_patients(real, holdout)
    return holdout


def read_linked_synthetic(
    request: Request, path: Path, real: Table
) -> tuple[Cohort, tuple[str, ...]]:
    """An outside file's histories, and what a reader should know of them."""
    made = _read_outside(request, path, real, None)
    assert made.linked
    notes = ["Its ids were replaced, and only the request's released columns were assessed."]
    if shared := len(set(made.patient_keys) & set(real.patient_keys)):
        notes.append(f"{counted(shared, 'id')} in it equal real ones: do not pass on the original.")
    return made.linked.histories, (*notes, *(warning.cause for warning in made.warnings))


def _read_outside(request: Request, main: Path, real: Table, opt_outs: list[Line] | None) -> Table:
    """Files made elsewhere, laid out like `real`. Each child lies beside `main`."""
    assert real.linked
    read = {
        name: read_like(own, main, real.linked.read[name], opt_outs)
        if name == MAIN_TABLE
        else read_like(own, _sibling(main, name), real.linked.read[name], None)
        for name, own in table_requests(request).items()
    }
    try:
        return _by_patient(join(request, read, like=real.linked.histories.tables), read)
    except InputError as error:
        InputError.raise_if_any(
            Problem(cause=f"{main.name}: {found.cause}", fix=found.fix) for found in error.problems
        )
        raise


def _sibling(main: Path, name: str) -> Path:
    stem, dot, suffixes = main.name.partition(".")
    path = main.with_name(f"{stem}_{name}{dot}{suffixes}")
    if not path.is_file():
        raise InputError(
            f"The table `{name}` is missing: there is no {path.name} beside {main.name}.",
            "Put each linked table there, named as in a release.",
        )
    return path


def _by_patient(joined: Joined, read: dict[str, Table]) -> Table:
    main, histories = read[MAIN_TABLE], Cohort(joined.tables, joined.rows)
    children = {name: table for name, table in read.items() if name != MAIN_TABLE}
    prints = " ".join(table.fingerprint for table in read.values())
    return replace(
        main,
        rows=histories.patient_rows,
        patient_keys=np.array(list(dict.fromkeys(main.patient_keys)), dtype=object),
        identifiers=main.identifiers.union(*(table.identifiers for table in children.values())),
        warnings=(
            *(about(name, warning) for name, table in read.items() for warning in table.warnings),
            *joined.warnings,
        ),
        fingerprint=hashlib.sha256(prints.encode()).hexdigest() if children else prints,
        linked=LinkedCohort(histories, read),
    )
