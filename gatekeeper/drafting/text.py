"""A draft as commented YAML. A comment holds fixed words only, so no name can break out of one."""

import os
import re
from pathlib import Path
from textwrap import indent

import yaml

from gatekeeper.core.analysis import Analysis
from gatekeeper.core.clinical_rules import ClinicalRule
from gatekeeper.core.history_rules import HistoryRule
from gatekeeper.core.request import ChildTable, ColumnSpec, Request, Source, Timing
from gatekeeper.drafting.compose import Draft

_TEMPLATE = """\
# A request for a synthetic table, drafted by `gatekeeper init`. It runs as it is, but the roles
# and rules are suggestions: read them, then run `gatekeeper check` on this file.
version: 1

# The report prints these four as they stand here.
purpose: {purpose}
recipient: {recipient}
legal_basis: {legal_basis}
ethics_reference: {ethics_reference}

policy: {policy}  # `gatekeeper policy list` shows the choices
language: {language}  # of the report: en or de

data:  # the path is relative to this file
{data}

target: {target}  # what the recipient wants to predict, if anything

{analyses}

# Types: integer, number, category, boolean, date, datetime, text. Declare numbers that are only
# codes as category.
# Released roles:  quasi (an outsider may know it), sensitive (must not be inferred), other.
# Never released:  patient_id (joins one patient's rows), identifier, drop.
# To blur a column, add  coarsen: {{to: month}},  coarsen: {{prefix: 3}}  or  coarsen: {{step: 5}}.
# A `kind` says what the cells mean beyond their type: limits such as <0.5, units, codes, times of
# day, ticked options or a weekly pattern. `forms` are those of a mixed column's cells: a pattern
# with # for each number, a partial date, or a word. Like a type, both count as public knowledge.
columns:
{columns}

# Set this to true only if a column looks like a patient id but every row is another patient.
one_row_per_patient: {one_row_per_patient}

# Patients to leave out, one id a line. It needs a column with the role patient_id.
# opt_out: {{path: opt_out.txt}}

# These hold in the data, and will hold on every released row. Delete any that is a coincidence.
# `nearly: true` marks one that a few real rows break.
# A differentially private file keeps only the rules that are known without the data: add
# `public: true` to each of those.
rules:{rules}
{linked}"""
_LINKED = """
# Patients are released with their histories, under new ids. For each table:
#   time       orders a patient's rows
#   constant   columns that stay the same for a patient, or for the row that the table is linked to
#   after      columns that no time precedes, such as the birth
#   until      columns that no time exceeds, such as the end of follow-up
#   link       how a row names its patient or, with `to`, its row of another table
#   hierarchies     codes that have parents, under which a rare one is released
#   history_rules   what holds along a history and across tables, and will hold in the release.
#                   `table.column` is a column of another table. Delete any that is a coincidence.
"""
_OMOP = """
# The tables are an OMOP CDM's, with `person` as the main one, and the release is a CDM too.
omop:
"""
_ANALYSES = """\
# Regressions whose result the file has to keep, listed under the key `analyses`. For example:
#   - {kind: linear, outcome: weight, exposure: diet, adjust: [sex, age]}  # or logistic
#   - formula: "cox: days, died ~ drug * sex + bs(age, df=4) + strata(site)"  # or poisson, km"""
_PLAIN = re.compile(r"(?!(?:null|true|false|yes|no|on|off)$)[a-z_][a-z0-9_./-]*", re.I | re.A)
_LONGEST_KEY = 1000  # YAML finds the colon after a longer key only if `?` announces the key


def render(draft: Draft, folder: Path) -> str:
    """The text of a request file that will lie in `folder`."""
    request = draft.request
    fields = request.model_dump(exclude={"data", "omop", "columns", "rules", "analyses", "tables"})
    data = _place(request.data, folder)
    if request.policy.lower().endswith((".yaml", ".yml")) or "/" in request.policy:
        fields["policy"] = f"./{_relative(request.policy, folder)}"
    analyses = "".join(map(_entry, request.analyses))
    return _TEMPLATE.format(
        **{key: _flow(value) for key, value in fields.items()},
        data="\n".join(f"  {key}: {_flow(value)}" for key, value in data.items()),
        columns=_columns(request.columns, draft.reasons),
        linked=_linked(request, draft.reasons, folder) if request.is_linked else "",
        analyses=_ANALYSES + (f"\nanalyses:{analyses}" if analyses else ""),
        rules="".join(map(_entry, request.rules)) or " []",
    )


def _place(source: Source, folder: Path) -> dict[str, object]:
    data = source.model_dump(exclude_defaults=True, exclude={"path"})
    return {"path": _relative(source.path, folder)} | data if source.path else data


def _columns(columns: dict[str, ColumnSpec], reasons: dict[str, str], prefix: str = "") -> str:
    return "\n".join(
        f"  {_key(name)}: "
        + _flow({"type": spec.type, "role": spec.role} | spec.model_dump(exclude_defaults=True))
        + (f"  # {reasons[prefix + name]}" if prefix + name in reasons else "")
        for name, spec in columns.items()
    )


def _linked(request: Request, reasons: dict[str, str], folder: Path) -> str:
    def timing(table: Timing) -> str:
        fields = table.model_dump(include=set(Timing.model_fields), exclude_defaults=True)
        lines = [f"{key}: {_flow(v)}\n" for key, v in fields.items() if key != "history_rules"]
        rules = "".join(map(_entry, table.history_rules))
        return "".join(lines) + (f"history_rules:{rules}\n" if rules else "")

    def child(name: str, table: ChildTable) -> str:
        parents = {column: _place(way, folder) for column, way in table.hierarchies.items()}
        body = (
            f"data: {_flow(_place(table.data, folder))}\n"
            f"link: {_flow(table.link.model_dump(exclude_defaults=True))}\n{timing(table)}"
            f"columns:\n{_columns(table.columns, reasons, f'{name}.')}\n"
            f"rules:{''.join(map(_entry, table.rules)) or ' []'}\n"
        ) + (f"hierarchies: {_flow(parents)}\n" if parents else "")
        return indent(f"{_key(name)}:\n{indent(body, '  ')}", "  ")

    tables = "".join(child(name, table) for name, table in request.tables.items())
    omop = "".join(
        f"  {key}: {_flow(_place(value, folder) if isinstance(value, Source) else value)}\n"
        for key, value in request.omop or ()
        if value
    )
    listed = f"tables:\n{tables}" if tables else ""
    return (_OMOP + omop if omop else "") + _LINKED + timing(request) + listed


def _relative(path: str, folder: Path) -> str:
    """Folders are resolved, as `..` will be. A link to the latest extract stays that link."""
    return os.path.relpath(Path(path).parent.resolve() / Path(path).name, folder.resolve())


def _entry(entry: ClinicalRule | HistoryRule | Analysis) -> str:
    fields = {"kind": entry.kind} | entry.model_dump(exclude_defaults=True)
    if len(line := _flow(fields)) <= 96:
        return f"\n  - {line}"
    return "\n  - " + "\n    ".join(f"{key}: {_flow(value)}" for key, value in fields.items())


def _key(name: str) -> str:
    text = _flow(name)
    return text if len(text) < _LONGEST_KEY else f"? {text}\n  "


def _flow(value: object) -> str:
    match value:
        case dict():
            return "{" + ", ".join(f"{_key(k)}: {_flow(v)}" for k, v in value.items()) + "}"
        case None:
            return "null"
        case tuple():
            return "[" + ", ".join(map(_flow, value)) + "]"
        case str() if _PLAIN.fullmatch(value):
            return value
        case str():
            return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=2**30).strip()
    return str(value).lower().removesuffix(".0")
