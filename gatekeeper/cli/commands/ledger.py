"""`ledger`: past runs, the releases that used a patient, and withdrawal."""

import argparse
import getpass
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gatekeeper.cli.reply import Commands, Reply, add_command, add_site, site_folder

if TYPE_CHECKING:
    from gatekeeper.ledger.entries import Run
    from gatekeeper.ledger.store import Ledger


def register(commands: Commands) -> None:
    parser = add_command(commands, "ledger", "past runs, signatures and withdrawals", _list)
    add_site(parser)
    actions = parser.add_subparsers(metavar="ACTION")
    listing = add_command(actions, "list", "every run, oldest first", _list)
    show = add_command(actions, "show", "everything recorded about one run", _show)
    check = add_command(actions, "check", "check that no entry was changed or removed", _check)
    patient = add_command(actions, "patient", "the releases that used a patient", _patient)
    withdraw = add_command(actions, "withdraw", "record that a release is taken back", _withdraw)
    for action in (listing, show, check, patient, withdraw):
        # No default here, which would override a --site given before the action.
        action.add_argument(
            "--site", type=Path, metavar="DIR", default=argparse.SUPPRESS, help="the site folder"
        )
    for action in (show, withdraw):
        action.add_argument("run_id", metavar="RUN_ID", help="as `ledger list` shows it")
    patient.add_argument(
        "patient", metavar="ID", help="the patient's id, or - to read it from standard input"
    )
    withdraw.add_argument("--reason", required=True, metavar="TEXT")


def _open(arguments: argparse.Namespace) -> AbstractContextManager["Ledger"]:
    from gatekeeper.ledger.store import open_ledger
    from gatekeeper.site.folder import open_site

    site = open_site(site_folder(arguments))
    return open_ledger(site.ledger_path, site.secret)


def _list(arguments: argparse.Namespace) -> Reply:
    with _open(arguments) as ledger:
        runs = list(ledger.runs().values())
    return Reply({"runs": list(map(_document, runs))}, _table(runs) if runs else "No runs yet.")


def _show(arguments: argparse.Namespace) -> Reply:
    from gatekeeper.ledger import patients, queries

    with _open(arguments) as ledger:
        run = queries.find(ledger, arguments.run_id)
        entries = [entry for entry in ledger.entries if entry.run_id == run.run_id]
        totals = patients.history(ledger, patients.stored(ledger, run.facts.cohort))
    others = [release for release in totals.releases if release.run_id != run.run_id]
    lines = [f"Run {run.run_id}: {run.status.replace('_', ' ')}"]
    for entry in entries:
        lines.append(f"{entry.time:%Y-%m-%d %H:%M} UTC  {entry.kind}")
        lines += (f"  {name:<14}{v}" for name, v in entry.details.items() if v is not None)
    lines += (f"Shares {r.shared_patients:,} patients with {r.run_id}." for r in others)
    lines.append(
        f"The most for any one of its patients, this run included: releases "
        f"{totals.release_count}, attempts {totals.attempts}, ε {totals.epsilon:g}."
    )
    document = _document(run) | {
        "entries": [entry.model_dump(mode="json") for entry in entries],
        "overlaps": [release.model_dump(mode="json") for release in others],
        "totals": totals.model_dump(mode="json", exclude={"releases"}),
    }
    return Reply(document, "\n".join(lines))


def _check(arguments: argparse.Namespace) -> Reply:
    with _open(arguments) as ledger:
        ledger.check_cohorts()
        count = len(ledger.entries)
    return Reply({"intact": True, "entries": count}, f"The ledger is intact. Entries: {count}.")


def _patient(arguments: argparse.Namespace) -> Reply:
    from gatekeeper.data.reading.labels import patient_key
    from gatekeeper.ledger import queries

    given = sys.stdin.readline() if arguments.patient == "-" else arguments.patient
    with _open(arguments) as ledger:
        runs = queries.runs_with(ledger, [patient_key(given)])
    releases = [run for run in runs if run.counts_as_release]
    epsilon = sum(run.facts.epsilon or 0 for run in releases)
    without_dp = sum(run.facts.epsilon is None for run in releases)
    document = {
        "releases": list(map(_document, releases)),
        "attempts": len(runs),
        "epsilon": epsilon,
        "releases_without_dp": without_dp,
    }
    lines = [_table(releases) if releases else "No release used a patient with this id."]
    if runs:
        lines.append(
            f"Attempts: {len(runs)}. Cumulative ε: {epsilon:g}. "
            f"Releases that no ε bounds: {without_dp}."
        )
    lines.append("A run on a table without a patient id column cannot be searched this way.")
    return Reply(document, "\n".join(lines))


def _withdraw(arguments: argparse.Namespace) -> Reply:
    from gatekeeper.ledger import queries

    with _open(arguments) as ledger:
        run = queries.withdraw(ledger, arguments.run_id, arguments.reason, getpass.getuser())
    return Reply(
        _document(run),
        f"{run.run_id} is recorded as withdrawn. Tell the recipient ({run.facts.recipient}) to "
        "delete the file: their copy still verifies.",
    )


def _document(run: "Run") -> dict[str, Any]:
    return run.facts.model_dump(mode="json") | run.model_dump(mode="json", exclude={"facts"})


def _table(runs: Iterable["Run"]) -> str:
    rows = [("Run", "Date", "Status", "Policy", "Patients", "ε", "Recipient")]
    rows += (
        (
            run.run_id,
            f"{run.time:%Y-%m-%d}",
            run.status,
            run.facts.policy,
            f"{run.facts.patients:,}",
            f"{run.facts.epsilon:g}" if run.facts.epsilon else "-",
            " ".join(run.facts.recipient.split()),
        )
        for run in runs
    )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
