"""`init`."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from gatekeeper.cli.reading_options import add_reading, source_from
from gatekeeper.cli.reply import Commands, Reply, add_command

if TYPE_CHECKING:
    from gatekeeper.data.draft import Draft


def register(commands: Commands) -> None:
    parser = add_command(commands, "init", "draft a request for a table", _init)
    add = parser.add_argument
    add("--target", required=True, metavar="COL", help="what the recipient wants to predict")
    add("-o", "--out", type=Path, required=True, metavar="FILE", help="the request to write")
    unit = parser.add_mutually_exclusive_group().add_argument
    unit("--patient-id", metavar="COL", help="default: a column that looks like one")
    unit("--one-row-per-patient", action="store_true", help="no column is a patient id")
    for flag, meaning in {
        "--quasi": "an outsider may know it (default: proposed)",
        "--sensitive": "it must not be inferred (default: proposed)",
        "--drop": "leave it out, as identifiers and free text are",
    }.items():
        add(flag, action="append", default=[], metavar="COL", help=f"repeatable: {meaning}")
    add("--policy", default="controlled-research", metavar="NAME|FILE", help="default: %(default)s")
    add("--force", action="store_true", help="replace FILE if it exists")
    add_reading(parser)


def _init(arguments: argparse.Namespace) -> Reply:
    from gatekeeper.core.errors import InputError
    from gatekeeper.data.draft import Choices, compose, render
    from gatekeeper.pipeline.policies import load_policy

    out: Path = arguments.out
    if out.exists() and out.samefile(arguments.path):
        raise InputError(f"{out} is the data itself.", "Name another file for the request.")
    if out.exists() and not arguments.force:
        raise InputError(f"{out} exists already.", "Name another file, or pass --force.")
    load_policy(arguments.policy)
    choices = Choices(**{name: getattr(arguments, name) for name in Choices.__dataclass_fields__})
    draft = compose(source_from(arguments), choices)
    out.parent.mkdir(parents=True, exist_ok=True)
    text = render(draft, out.parent)
    with out.open("w" if arguments.force else "x", encoding="utf-8") as file:
        file.write(text)
    return _reply(draft, out)


def _reply(draft: "Draft", out: Path) -> Reply:
    from gatekeeper.core.schema import RELEASED_ROLES
    from gatekeeper.data.rules import describe

    request = draft.request
    columns = [
        {"name": name, "type": spec.type, "role": spec.role, "reason": draft.reasons.get(name, "")}
        for name, spec in request.columns.items()
    ]
    lines = [f"Wrote {out}."]
    for role, title in {"quasi": "Quasi-identifiers", "sensitive": "Sensitive"}.items():
        names = [column["name"] for column in columns if column["role"] == role]
        lines.append(f"{title}: {', '.join(names) or 'none'}")
    for name, reason in draft.reasons.items():
        fate = "Coarsened" if request.columns[name].role in RELEASED_ROLES else "Not released"
        lines.append(f"{fate}: {name} ({reason})")
    lines += [
        f"Clinical rules that hold in the data: {len(request.rules)}",
        *(f"Warning: {warning}" for warning in draft.warnings),
        "Next: read it, and state the purpose, recipient, legal basis and ethics reference.",
        f"Then: gatekeeper check {shlex.quote(str(out))}",
    ]
    document = {
        "status": "ok",
        "request": str(out),
        "patient_id": request.patient_id,
        "columns": columns,
        "rules": [describe(rule) for rule in request.rules],
        "warnings": [warning.model_dump() for warning in draft.warnings],
    }
    return Reply(document, "\n".join(lines))
