"""A request for an OMOP CDM: linked tables whose roles, links and rules the CDM itself gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gatekeeper.cohort.linked.tables import naming
from gatekeeper.cohort.omop import fields as cdm
from gatekeeper.cohort.omop.fields import NO_CONCEPT, PERIODS, PERSON, PERSON_ID, VISIT_ID, VISITS
from gatekeeper.core.clinical_rules import Order
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.history_rules import Bound, HistoryRule, Once, Step
from gatekeeper.core.request import (
    NOT_STATED,
    ChildTable,
    ColumnSpec,
    Database,
    Link,
    Omop,
    Request,
    Source,
)
from gatekeeper.core.schema import RELEASED_ROLES, Role
from gatekeeper.drafting.compose import Choices, Draft, settle
from gatekeeper.drafting.linked import completed
from gatekeeper.drafting.propose.roles import Suggestion
from gatekeeper.formats.parse import name_columns
from gatekeeper.formats.reading.cells import Cells, counted
from gatekeeper.formats.reading.labels import MISSING
from gatekeeper.formats.reading.sources import read_sheet

_VOCABULARY = ("concept", "concept_ancestor")
_NO_END = r"9999.*|\d\d?\D\d\d?\D9999.*"
_SENSITIVE = ("condition_concept_id", "cause_concept_id")


@dataclass(frozen=True)
class _Found:
    source: Source
    columns: dict[str, Cells]  # the CDM's fields by their names in lower case

    def holds(self, name: str, *, but: str = "") -> bool:
        """Whether the field has any value other than `but`."""
        return name in self.columns and not self.columns[name].matches(f"{MISSING}|{but}").all()


def compose_omop(
    place: Source, database: str | None, vocabulary: str | None, choices: Choices
) -> Draft:
    """Draft for the CDM in the folder `place.path` or, with `database`, in that schema."""
    sources = _tables_in(place, database)
    found = {}
    for name in cdm.MODELLED:
        if name in sources and name not in choices.drop and (table := _read(name, sources[name])):
            found[name] = table
    if PERSON not in found or len(found) < 2:
        raise InputError(
            f"{place.path} has no table `person` with rows, or no table of events beside it.",
            "Name the folder or schema of a CDM, whose tables are called like person.csv.",
        )
    version = _version(found)
    InputError.raise_if_any(_problems(found, sources, version, choices))
    words = _tables_in(Source(path=vocabulary), database) if vocabulary else sources
    if vocabulary and "concept" not in words:
        raise InputError(f"{vocabulary} has no table `concept`.", "Correct --vocabulary.")
    omop = Omop.model_validate(
        {name: words[name] for name in _VOCABULARY if name in words and _has_bytes(words[name])}
        | {
            "version": version,
            "left_out": sorted(set(sources) - {*found, *cdm.DERIVED, *_VOCABULARY}),
        }
    )
    settled = {name: _columns(name, found, version, choices) for name in found}
    specs = {name: {c: s.spec for c, s in columns.items()} for name, columns in settled.items()}
    request, warnings = completed(
        Request(
            data=found[PERSON].source,
            columns=specs[PERSON],
            tables={name: _child(name, found, specs[name]) for name in found if name != PERSON},
            omop=omop,
            target=choices.target,
            policy=choices.policy,
            purpose=NOT_STATED,
            recipient=NOT_STATED,
            legal_basis=NOT_STATED,
            ethics_reference=NOT_STATED,
        )
    )
    reasons = {
        column if name == PERSON else f"{name}.{column}": suggestion.reason
        for name, columns in settled.items()
        for column, suggestion in columns.items()
        if suggestion.reason
    }
    return Draft(request, reasons, warnings)


def _tables_in(place: Source, database: str | None) -> dict[str, Source]:
    """Return every table of a folder or schema, by its name in lower case."""
    if database:
        from gatekeeper.formats.reading.database import table_queries

        if not (database.isidentifier() and database.isascii()):
            raise InputError(
                "--database takes the name of an environment variable, and not the URL.",
                "Put the URL into a variable, so that its password is written nowhere.",
            )

        return {
            name: place.model_copy(
                update={"path": None, "database": Database(url_env=database, query=query)}
            )
            for name, query in table_queries(database, str(place.path)).items()
        }
    if not (folder := Path(str(place.path))).is_dir():
        raise InputError(
            f"{folder} is no folder.",
            "Name the folder of the CDM's tables or, with --database, their schema.",
        )
    sources: dict[str, Source] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in (".yaml", ".yml", ".json", ".md", ".pdf"):
            continue
        name = path.name.lower().partition(".")[0]
        if name in sources and name in (*cdm.MODELLED, *_VOCABULARY):
            raise InputError(f"{folder} has two files for `{name}`.", "Keep one of them.")
        sources[name] = place.model_copy(update={"path": str(path)})
    return sources


def _has_bytes(source: Source) -> bool:
    return not source.path or Path(source.path).stat().st_size > 0


def _read(name: str, source: Source) -> _Found | None:
    """Return a table's columns as text, or None if it has no rows."""
    if not _has_bytes(source):
        return None
    fields = cdm.fields_of(name, "5.3") | cdm.fields_of(name, "5.4")
    with naming(name):
        sheet = read_sheet(source, dict.fromkeys(fields, ColumnSpec(type="text")))
        if not sheet.columns or not len(sheet.columns[0].codes):
            return None
        return _Found(source, name_columns(sheet, source)[0])


def _version(found: dict[str, _Found]) -> str:
    """Return the version from whose fields the tables differ least."""

    def differences(version: str) -> int:
        return sum(len(set(t.columns) ^ set(cdm.fields_of(n, version))) for n, t in found.items())

    return min(("5.4", "5.3"), key=differences)


def _problems(
    found: dict[str, _Found], sources: dict[str, Source], version: str, choices: Choices
) -> list[Problem]:
    known = {*sources, *(column for table in found.values() for column in table.columns)}
    unknown = [
        Problem(cause=f"The CDM has no field `{name}`.", fix="Write it in lower case.")
        for name in (*choices.quasi, *choices.sensitive, *choices.drop)
        if name not in known
    ]
    return unknown + [
        problem for name, table in found.items() for problem in _unusable(name, table, version)
    ]


def _unusable(name: str, table: _Found, version: str) -> Iterator[Problem]:
    for field in cdm.fields_of(name, version).values():
        cells = table.columns.get(field.name)
        if cells is None and field.required:
            yield cdm.missing_field(name, field, len(next(iter(table.columns.values())).codes))
        elif cells is not None and field.required and field.name.endswith("_end_date"):
            rows = counted(count := int(cells.matches(_NO_END)[cells.codes].sum()), "row")
            cause = f"Table `{name}`: `{field.name}` lies in the year 9999 in {rows}."
            if count:
                yield Problem(cause=cause, fix="Give what has not ended the date of the export.")


def _by_visit(table: str, found: dict[str, _Found]) -> bool:
    return table != VISITS and VISITS in found and found[table].holds(VISIT_ID, but="0")


def _columns(
    table: str, found: dict[str, _Found], version: str, choices: Choices
) -> dict[str, Suggestion]:
    fields = cdm.fields_of(table, version)

    def withheld(reason: str, role: Role = "drop", *missing: str) -> Suggestion:
        return Suggestion(ColumnSpec(type="text", role=role, missing=missing), reason)

    def suggested(name: str) -> Suggestion:
        if name not in fields:
            return withheld("no field of the CDM")
        field = fields[name]
        if name == PERSON_ID:
            return withheld("a key", "patient_id")
        if name == VISIT_ID and _by_visit(table, found):
            # 0 means no visit, unless a visit has that key.
            is_key = found[VISITS].columns[VISIT_ID].among(["0"]).any()
            return withheld("a key", "identifier", *["0"] * (not is_key))
        if field.withheld:
            return withheld(
                field.withheld, "identifier" if name == "person_source_value" else "drop"
            )
        if field.type == "datetime":
            return Suggestion(ColumnSpec(type="datetime", role="drop"), "written from its date")
        if not (
            field.required or found[table].holds(name, but=NO_CONCEPT * (field.type == "category"))
        ):
            return Suggestion(ColumnSpec(type=field.type, role="drop"), "empty in the source")
        role: Role = "quasi" if table == PERSON else "sensitive" if name in _SENSITIVE else "other"
        return Suggestion(ColumnSpec(type=field.type, role=role), "")

    return {name: settle(name, suggested(name), choices, False) for name in found[table].columns}


def _child(table: str, found: dict[str, _Found], columns: dict[str, ColumnSpec]) -> ChildTable:
    start, end = cdm.span_of(table)
    released = {name for name, spec in columns.items() if spec.role in RELEASED_ROLES}
    end = end if end in released else None
    death = "death.death_date" if "death" in found and table != "death" else None
    history: list[HistoryRule] = [Bound(column=start, after="main.year_of_birth", until=death)]
    if end and death:
        history.append(Bound(column=end, until=death))
    if table == "death":
        history.append(Once())
    if table == PERIODS:
        history.append(Step(column=start, previous=end, least=1))
    return ChildTable(
        data=found[table].source,
        link=Link(column=VISIT_ID, to=VISITS)
        if _by_visit(table, found)
        else Link(column=PERSON_ID),
        time=start,
        kind_column=None if table in ("death", PERIODS) else cdm.concept_of(table),
        columns=columns,
        rules=(Order(first=start, second=end),) if end else (),
        history_rules=tuple(history),
    )
