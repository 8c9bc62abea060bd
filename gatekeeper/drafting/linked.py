"""A request for patients with their histories: the main table's draft, with its tables added."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from gatekeeper.cohort.cohort import PATIENT, Cohort, Layout
from gatekeeper.cohort.extract import read_extract
from gatekeeper.cohort.linked.hierarchies import propose_hierarchy
from gatekeeper.cohort.linked.keys import keys_of
from gatekeeper.cohort.linked.rule_search import find_rules
from gatekeeper.cohort.linked.scope import Scope
from gatekeeper.cohort.linked.tables import naming
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.history_rules import HistoryRule
from gatekeeper.core.request import (
    MAIN_TABLE,
    ChildTable,
    Coarsening,
    ColumnSpec,
    Hierarchy,
    Link,
    Request,
    Source,
    TableName,
    Timing,
)
from gatekeeper.core.schema import RELEASED_ROLES, Role
from gatekeeper.drafting.compose import Choices, Draft, compose, parse_for_draft, settle
from gatekeeper.drafting.propose import propose_rules
from gatekeeper.drafting.propose.columns import suggest_columns
from gatekeeper.drafting.propose.kinds import refine_kinds
from gatekeeper.drafting.propose.links import Described, propose_link, propose_time
from gatekeeper.formats.reading.sources import read_sheet


@dataclass(frozen=True)
class Linking:
    """What a person has said about visits and tables, each by the table's name."""

    tables: Mapping[str, Source] = field(default_factory=dict)
    times: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_flags(
        cls, main: Source, tables: Sequence[str], times: Sequence[str], links: Sequence[str]
    ) -> "Linking":
        """A further table is read with the main one's settings, except for its place in a file."""
        files = _pairs("--table", tables)
        try:
            TypeAdapter(list[TableName]).validate_python(list(files))
        except ValidationError:
            raise InputError(
                "A table's name becomes part of a file's name, and this one cannot.",
                "Use at most 50 letters, digits, hyphens and underscores.",
            ) from None
        if MAIN_TABLE in files:
            raise InputError(f"`{MAIN_TABLE}` is the name of DATA itself.", "Choose another name.")
        sources = {
            name: main.model_copy(update={"path": path, "sheet": None, "header_row": None})
            for name, path in files.items()
        }
        named = [time if "=" in time and tables else f"{MAIN_TABLE}={time}" for time in times]
        return cls(
            {name: _on_own_sheet(name, source) for name, source in sources.items()},
            _pairs("--time", named),
            _pairs("--link", links),
        )


def described_links(request: Request) -> Iterator[str]:
    """A line for each table, for a person to check."""
    tables: dict[str, Request | ChildTable] = {MAIN_TABLE: request, **request.tables}
    for name, table in tables.items():
        facts = {
            "ordered by": [table.time] if table.time else [],
            "not before": table.after,
            "not after": table.until,
            "constant:": table.constant,
            "history rules:": tuple(dict.fromkeys(rule.kind for rule in table.history_rules)),
        }
        if isinstance(table, ChildTable):
            facts = {f"linked to {table.link.to} by": table.link.columns, **facts}
        if found := [f"{words} {', '.join(names)}" for words, names in facts.items() if names]:
            yield f"Table {name}: {'; '.join(found)}"


def _pairs(flag: str, given: Sequence[str]) -> dict[str, str]:
    pairs = {name: value for name, _, value in (text.partition("=") for text in given)}
    if not all(pairs.values()) or len(pairs) < len(given):
        raise InputError(
            f"{flag} lacks a table's name, or names a table twice.",
            f"Write it as {flag} NAME={'FILE' if flag == '--table' else 'COL'}, once a table.",
        )
    return pairs


def _on_own_sheet(name: str, source: Source) -> Source:
    """Of a workbook, the sheet that is named like the table, if there is one."""
    if not str(source.path).lower().endswith((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")):
        return source
    named = source.model_copy(update={"sheet": name})
    try:
        read_sheet(named, {})
    except InputError:
        return source
    return named


def compose_linked(source: Source, choices: Choices, linking: Linking) -> Draft:
    """A column that `choices` names may be in any of the tables."""
    if linking == Linking():
        return compose(source, choices)
    tables, sources, reasons = {}, {}, dict[str, str]()
    for name, place in {MAIN_TABLE: source, **linking.tables}.items():
        with naming(name):
            parsed = parse_for_draft(place, choices)
        sources[name] = parsed.settled(place)
        own = replace(choices, patient_id=None, one_row_per_patient=True)
        found = {c: settle(c, s, own, False) for c, s in suggest_columns(parsed).items()}
        tables[name] = Described(parsed.rows, {column: s.spec for column, s in found.items()})
        if name != MAIN_TABLE:
            reasons |= {f"{name}.{column}": s.reason for column, s in found.items() if s.reason}
    _require_names(linking, tables)
    draft = compose(source, _for_main(choices, tables), list(linking.times.values()))
    if not (patient_id := draft.request.patient_id):
        raise InputError(
            "Visits and linked tables need a patient id, and no column looks like one.",
            "Name it with --patient-id.",
        )
    tables[MAIN_TABLE] = replace(tables[MAIN_TABLE], columns=draft.request.columns)
    links = {}
    for name in linking.tables:
        with naming(name):
            links[name] = propose_link(name, tables, patient_id, linking.links.get(name))
    tables = {name: _with_roles(name, tables, links, linking, patient_id) for name in tables}

    def time_of(name: str, link: Sequence[str]) -> str | None:
        owners = keys_of(tables[name].rows, link)
        ordered = name != MAIN_TABLE or owners.duplicated().any()
        return linking.times.get(name) or (propose_time(tables[name], owners) if ordered else None)

    children = {
        name: ChildTable(
            data=sources[name],
            link=link.model_copy(update={"orphans": "drop"}),
            time=time_of(name, link.columns),
            columns=tables[name].columns,
        )
        for name, link in links.items()
    }
    columns = tables[MAIN_TABLE].columns
    rules = tuple(
        rule
        for rule in draft.request.rules
        if all(columns[name].role in RELEASED_ROLES for name in rule.names)
    )
    main = {"time": time_of(MAIN_TABLE, [patient_id]), "columns": columns, "rules": rules}
    request, warnings = completed(draft.request.model_copy(update=main | {"tables": children}))
    return Draft(request, draft.reasons | reasons, tuple(dict.fromkeys(draft.warnings + warnings)))


def _require_names(linking: Linking, tables: dict[str, Described]) -> None:
    for flag, named in (("--time", linking.times), ("--link", linking.links)):
        for name, column in named.items():
            if name not in tables:
                raise InputError(f"{flag} names a table `{name}`.", "Add it with --table.")
            if column not in tables[name].columns:
                raise InputError(
                    f"The table `{name}` has no column `{column}`.",
                    "`gatekeeper inspect` lists the columns.",
                )


def _for_main(choices: Choices, tables: dict[str, Described]) -> Choices:
    elsewhere = {column for table in tables.values() for column in table.columns}
    elsewhere -= set(tables[MAIN_TABLE].columns)

    def own(names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in elsewhere]

    return replace(
        choices, quasi=own(choices.quasi), sensitive=own(choices.sensitive), drop=own(choices.drop)
    )


def _with_roles(
    name: str,
    tables: dict[str, Described],
    links: dict[str, Link],
    linking: Linking,
    patient_id: str,
) -> Described:
    """Keys are withheld, and a time that was named is not, however much it looks like one."""
    columns, time = dict(tables[name].columns), linking.times.get(name)
    roles: dict[str, Role] = {}
    if time and columns[time].role == "identifier":
        roles[time] = "other"
    keys = [key for link in links.values() if link.to == name for key in link.keys if key != time]
    link = links.get(name)
    roles |= dict.fromkeys([*keys, *(link.columns if link else ())], "identifier")
    if link and link.keys == (patient_id,):
        roles[link.columns[0]] = "patient_id"
    else:
        roles |= {c: "patient_id" for c in columns if c.casefold() == patient_id.casefold()}
    for column, role in roles.items():
        plain = {} if role == "other" else {"kind": None, "coarsen": None}
        columns[column] = columns[column].model_copy(update={"role": role, **plain})
    return replace(tables[name], columns=columns)


def completed(request: Request) -> tuple[Request, tuple[Problem, ...]]:
    """With what the joined tables show: constants, kinds of value, hierarchies and rules."""
    table = read_extract(request)
    histories, children, found = table.cohort, {}, find_rules(table.cohort)
    for name, child in request.tables.items():
        rows, layout = histories.rows[name], histories.table(name)
        values, patients = rows[layout.table_schema.names], rows[PATIENT].to_numpy()
        orphaned = any(f"`{name}`" in w.cause and "orphan" in w.cause for w in table.warnings)
        rules = propose_rules(values, patients, layout.table_schema)
        rules += (r for r in child.rules if all(set(r.names) != set(o.names) for o in rules))
        columns = refine_kinds(child.columns, values, patients, [str(child.time)])
        children[name] = child.model_copy(
            update={
                "link": child.link.model_copy(update={} if orphaned else {"orphans": "refuse"}),
                "columns": _by_month(columns, child.time, rows),
                "rules": tuple(rules),
                **_timing(histories, layout, child, found),
                "hierarchies": _hierarchies(layout, values) | child.hierarchies,
            }
        )
    update = {"tables": children, **_timing(histories, histories.tables[0], request, found)}
    update["columns"] = _by_month(request.columns, request.time, histories.rows[MAIN_TABLE])
    return request.model_copy(update=update), table.warnings


def _by_month(
    columns: dict[str, ColumnSpec], time: str | None, rows: pd.DataFrame
) -> dict[str, ColumnSpec]:
    """Keep a time to the first of the month, if every real one is."""
    if time and columns[time].type == "date" and set(rows[time].dt.day) == {1}:
        way = columns[time].coarsen or Coarsening(to="month")
        return columns | {time: columns[time].model_copy(update={"coarsen": way, "kind": None})}
    return columns


def _timing(
    cohort: Cohort, table: Layout, said: Timing, found: dict[str, tuple[HistoryRule, ...]]
) -> dict[str, object]:
    """A bound on the time by a lasting column is written in short, under `after` or `until`."""
    if not table.repeats:
        return {}
    scope = Scope(cohort, table)
    short = {reference: name for name, reference in (scope.lasting | scope.own_constants).items()}
    bounds = {
        side: tuple(short[r] for rule in table.time_bounds if (r := getattr(rule, side)) in short)
        for side in (("after", "until") if table.time else ())
    }
    new = (rule for rule in found[table.name] if rule not in table.history_rules)
    return {"constant": table.constant, **bounds, "history_rules": (*said.history_rules, *new)}


def _hierarchies(table: Layout, rows: pd.DataFrame) -> dict[str, Hierarchy]:
    labels = (column.name for column in table.own_schema.columns if column.is_categorical)
    return {name: way for name in labels if (way := propose_hierarchy(rows[name]))}
