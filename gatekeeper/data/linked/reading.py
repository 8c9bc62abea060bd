"""A linked request's data as one row a patient, with every patient's history beside it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import MAIN_TABLE, Request
from gatekeeper.data.cohort import Table, load_cohort
from gatekeeper.data.external_file import read_holdout
from gatekeeper.data.linked.histories import Histories
from gatekeeper.data.linked.joining import Joined, join
from gatekeeper.data.linked.shape import shaped, timing_problems
from gatekeeper.data.linked.tables import about, naming, table_requests


@dataclass(frozen=True)
class LinkedCohort:
    histories: Histories  # its patients are in the order of the table's rows
    read: dict[str, Table]  # each table by itself, before it was linked


def load_patients(request: Request) -> Table:
    """As `load_cohort`, for any request. With histories, a patient's row is their first."""
    if not request.is_linked:
        return load_cohort(request)
    requests, read, problems = table_requests(request), {}, []
    for name, own in requests.items():
        try:
            read[name] = load_cohort(own)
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
            tables[place] = shaped(table, said, Histories(tuple(tables), joined.rows))
            if table.name == table.file:
                so_far = Histories(tuple(tables), joined.rows)
                InputError.raise_if_any(timing_problems(tables[place], said, so_far))
    return _by_patient(replace(joined, tables=tuple(tables)), read)


def read_outside(request: Request, main: Path, named: Mapping[str, Path], real: Table) -> Table:
    """Files made elsewhere, laid out like `real`. Unless named, a child lies beside `main`."""
    assert real.linked
    InputError.raise_if_any(
        Problem(
            cause=f"The request has no table `{name}`.",
            fix=f"Its tables are: {', '.join(request.tables) or 'none'}.",
        )
        for name in named
        if name not in request.tables
    )
    read = {}
    for name, own in table_requests(request).items():
        path = main if name == MAIN_TABLE else named.get(name) or _sibling(main, name)
        read[name] = read_holdout(own, path, real.linked.read[name])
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
    main, histories = read[MAIN_TABLE], Histories(joined.tables, joined.rows)
    children = {name: table for name, table in read.items() if name != MAIN_TABLE}
    return replace(
        main,
        rows=histories.patient_rows,
        patient_keys=np.array(list(dict.fromkeys(main.patient_keys)), dtype=object),
        identifiers=main.identifiers.union(*(table.identifiers for table in children.values())),
        warnings=(
            *(about(name, warning) for name, table in read.items() for warning in table.warnings),
            *joined.warnings,
        ),
        linked=LinkedCohort(histories, read),
    )
