"""`inspect` and `init`. The first shows names and counts, and never a value."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import option

from gatekeeper.cli import flags
from gatekeeper.cli.flags import PATH
from gatekeeper.cli.reply import Command, Reply

if TYPE_CHECKING:
    from gatekeeper.drafting import Draft

_NOT_FOR_OMOP = ("table", "time", "link", "patient_id", "one_row_per_patient", "analysis")


@click.command(cls=Command)
@flags.reading
def inspect(**given: Any) -> Reply:
    """Show how a file is read: CSV, Excel, Parquet, SPSS, Stata or SAS."""
    from gatekeeper.core.request import Source
    from gatekeeper.drafting.propose.columns import suggest_columns
    from gatekeeper.formats.parse import parse

    parsed = parse(flags.as_model(Source, given))
    rows = parsed.rows
    columns: list[dict[str, object]] = [
        {
            "name": name,
            "type": found.spec.type,
            "kind": getattr(found.spec.kind, "name", "mixed" if found.spec.forms else None),
            "role": found.spec.role,
            "missing": int(rows[name].isna().sum()),
            "distinct": int(rows[name].nunique()),
            "reason": found.reason,
        }
        for name, found in suggest_columns(parsed).items()
    ]
    width = min(40, max(len(name) for name in ("column", *parsed.types)))
    line = f"{{name:{width}}}  {{type:8}}  {{kind:8}}  {{role:14}}  {{missing:>9}}  {{distinct:>9}}"
    line += "  {reason}"
    heading: dict[str, object] = {key: key for key in columns[0]}
    heading |= {"name": "column", "role": "suggested role", "reason": ""}
    lines = [
        f"{len(rows):,} rows and {len(columns)} columns. Fingerprint: {parsed.fingerprint}",
        "",
        *(line.format(**c | {"kind": c["kind"] or ""}).rstrip() for c in (heading, *columns)),
        *(f"Note: {note}" for note in parsed.notes),
    ]
    document = {
        "rows": len(rows),
        "fingerprint": parsed.fingerprint,
        "columns": columns,
        "notes": [note.model_dump() for note in parsed.notes],
    }
    return Reply(document, "\n".join(lines))


@click.command(cls=Command)
@option("--target", metavar="COL", help="What the recipient wants to predict.")
@option(
    "--analysis",
    multiple=True,
    metavar='"KIND: FORMULA"',
    help='An analysis to keep, exposure first: "cox: days, died ~ drug + age", or '
    '"linear: weight ~ diet * sex + I(age**2)", or logistic, poisson or km. Repeatable.',
)
@option("-o", "--out", type=PATH, required=True, metavar="FILE", help="The request to write.")
@option("--patient-id", metavar="COL", help="Default: a column that looks like one.")
@option("--one-row-per-patient", is_flag=True, help="No column is a patient id.")
@option("--quasi", multiple=True, metavar="COL", help="An outsider may know it. Repeatable.")
@option("--sensitive", multiple=True, metavar="COL", help="It must not be inferred. Repeatable.")
@option("--drop", multiple=True, metavar="COL", help="Leave it out. Repeatable.")
@option("--table", multiple=True, metavar="NAME=FILE", help="A linked table. Repeatable.")
@option(
    "--time",
    multiple=True,
    metavar="[NAME=]COL",
    help="What orders a patient's rows, in DATA or in the table NAME. Repeatable.",
)
@option("--link", multiple=True, metavar="NAME=COL", help="Default: a column that holds ids.")
@option("--omop", is_flag=True, help="DATA is the folder of an OMOP CDM, or its schema.")
@option("--database", metavar="VARIABLE", help="With --omop: it holds the database's URL.")
@option("--vocabulary", metavar="FOLDER|SCHEMA", help="With --omop: where `concept` is, if apart.")
@option("--policy", default="controlled-research", metavar="NAME|FILE", show_default=True)
@option("--force", is_flag=True, help="Replace FILE if it exists.")
@flags.reading
def init(out: Path, force: bool, **given: Any) -> Reply:
    """Draft a request for a table, for linked tables, or for an OMOP CDM."""
    from gatekeeper.core.errors import InputError
    from gatekeeper.core.request import Source
    from gatekeeper.drafting import Choices, Linking, compose_linked, render
    from gatekeeper.drafting.omop import compose_omop
    from gatekeeper.pipeline.policies import load_policy

    if given["patient_id"] and given["one_row_per_patient"]:
        raise click.UsageError("--patient-id and --one-row-per-patient exclude each other.")
    alien = _NOT_FOR_OMOP if given["omop"] else ("database", "vocabulary")
    if named := [flag for flag in alien if given[flag]]:
        relation = "does not go with" if given["omop"] else "needs"
        raise click.UsageError(f"{flags.spelt(named[:1])} {relation} --omop.")
    database = given.pop("database")
    source = flags.as_model(Source, given)
    linking = Linking.from_flags(source, given["table"], given["time"], given["link"])
    files = [Path(place.path) for place in (source, *linking.tables.values()) if place.path]
    if out.exists() and any(file.exists() and out.samefile(file) for file in files):
        raise InputError(f"{out} is the data itself.", "Name another file for the request.")
    if out.exists() and not force:
        raise InputError(f"{out} exists already.", "Name another file, or pass --force.")
    load_policy(given["policy"])
    choices = Choices(**{name: given[name] for name in Choices.__dataclass_fields__})
    if given["omop"]:
        draft = compose_omop(source, database, given["vocabulary"], choices)
    else:
        draft = compose_linked(source, choices, linking)
    out.parent.mkdir(parents=True, exist_ok=True)
    text = render(draft, out.parent)
    with out.open("w" if force else "x", encoding="utf-8") as file:
        file.write(text)
    return _reply(draft, out)


def _reply(draft: "Draft", out: Path) -> Reply:
    from gatekeeper.cohort.rules import describe
    from gatekeeper.core.schema import RELEASED_ROLES
    from gatekeeper.drafting.linked import described_links

    request = draft.request
    specs = request.columns | {
        f"{name}.{column}": spec
        for name, table in request.tables.items()
        for column, spec in table.columns.items()
    }
    rules = [*request.rules, *(rule for table in request.tables.values() for rule in table.rules)]
    columns = [
        {"name": name, "type": spec.type, "role": spec.role, "reason": draft.reasons.get(name, "")}
        for name, spec in specs.items()
    ]
    lines = [f"Wrote {out}."]
    for role, title in {"quasi": "Quasi-identifiers", "sensitive": "Sensitive"}.items():
        names = [column["name"] for column in columns if column["role"] == role]
        lines.append(f"{title}: {', '.join(names) or 'none'}")
    changed: dict[tuple[str, str], list[str]] = {}
    for name, reason in draft.reasons.items():
        if specs[name].role not in RELEASED_ROLES:
            changed.setdefault(("Not released", reason), []).append(name)
        elif specs[name].coarsen:
            changed.setdefault(("Coarsened", reason), []).append(name)
    lines += (f"{how}: {', '.join(names)} ({why})" for (how, why), names in changed.items())
    lines += [
        *described_links(request),
        *(f"Analysis: {analysis}" for analysis in request.analyses),
        f"Clinical rules that hold in the data: {len(rules)}",
        *(f"Warning: {warning}" for warning in draft.warnings),
        "Next: read it, and state the purpose, recipient, legal basis and ethics reference.",
        f"Then: gatekeeper check {shlex.quote(str(out))}",
    ]
    document = {
        "status": "ok",
        "request": str(out),
        "patient_id": request.patient_id,
        "columns": columns,
        "rules": [describe(rule) for rule in rules],
        "warnings": [warning.model_dump() for warning in draft.warnings],
    }
    return Reply(document, "\n".join(lines))
