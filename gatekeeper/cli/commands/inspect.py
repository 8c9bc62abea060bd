"""`inspect`. It shows names and counts, and never a value."""

from typing import Any

import click

from gatekeeper.cli import flags
from gatekeeper.cli.reply import Command, Reply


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
            "kind": found.spec.kind.name
            if found.spec.kind
            else "mixed"
            if found.spec.forms
            else None,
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
