"""`ledger`: past runs, the releases that used a patient, and withdrawal."""

import getpass
import os
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import argument, option

from gatekeeper.cli import flags
from gatekeeper.cli.commands.site import opened_site
from gatekeeper.cli.reply import Group, Reply, asker, labelled, one_line

if TYPE_CHECKING:
    from gatekeeper.core.policy import SignoffRole
    from gatekeeper.ledger.entries import Run
    from gatekeeper.ledger.store import Ledger


def _open() -> AbstractContextManager["Ledger"]:
    from gatekeeper.ledger.store import open_ledger

    site = opened_site()
    return open_ledger(site.ledger_path, site.secret)


@click.group(cls=Group, invoke_without_command=True)
@flags.site
@click.pass_context
def ledger(context: click.Context, site: Path | None) -> Reply | None:
    """Past runs, signatures and withdrawals."""
    return None if context.invoked_subcommand else context.invoke(list_runs)


@ledger.command("list")
@flags.site
def list_runs(site: Path | None) -> Reply:
    """Every run, oldest first."""
    with _open() as ledger:
        runs = list(ledger.runs().values())
    return Reply({"runs": list(map(_document, runs))}, _table(runs) if runs else "No runs yet.")


@ledger.command()
@argument("run_id")
@flags.site
def show(run_id: str, site: Path | None) -> Reply:
    """Everything recorded about one run."""
    from gatekeeper.ledger import patients, queries

    with _open() as ledger:
        run = queries.find(ledger, run_id)
        entries = [entry for entry in ledger.entries if entry.run_id == run.run_id]
        totals = patients.history_of_run(ledger, run)
    others = [release for release in totals.releases if release.run_id != run.run_id]
    lines = [f"Run {run.run_id}: {run.status.replace('_', ' ')}"]
    for entry in entries:
        lines.append(f"{entry.time:%Y-%m-%d %H:%M} UTC  {entry.kind}")
        plain = {n: v for n, v in entry.details.items() if not isinstance(v, dict | None)}
        lines += labelled(plain.items())
    lines += (f"Shares {r.shared_patients:,} patients with {r.run_id}." for r in others)
    lines.append(
        f"The most for any one of its patients, this run included: releases "
        f"{totals.release_count}, attempts {totals.attempts}, ε {totals.epsilon:g}."
    )
    document = _document(run) | {
        "entries": [
            {key: getattr(entry, key) for key in ("number", "kind", "run_id", "details")}
            | {"time": f"{entry.time:%FT%TZ}"}
            for entry in entries
        ],
        "overlaps": [release.model_dump(mode="json") for release in others],
        "totals": totals.model_dump(mode="json", exclude={"releases"}),
    }
    return Reply(document, "\n".join(lines))


@ledger.command()
@flags.site
def check(site: Path | None) -> Reply:
    """Check that no entry was changed or removed."""
    with _open() as ledger:
        ledger.check_cohorts()
        count = len(ledger.entries)
    return Reply({"intact": True, "entries": count}, f"The ledger is intact. Entries: {count}.")


@ledger.command()
@argument("patient", metavar="ID")
@flags.site
def patient(patient: str, site: Path | None) -> Reply:
    """The releases that used a patient. An ID of - is read from standard input."""
    from gatekeeper.release.withdraw import look_up

    given = sys.stdin.readline() if patient == "-" else patient
    found = look_up(opened_site(), given)
    people, unsearched = found.people, [run.run_id for run in found.unknown]
    documents = [_person(runs)[0] for runs in people]
    lines = [_person(runs)[1] for runs in people or ([] if unsearched else [[]])]
    if len(people) > 1:
        lines.insert(0, f"This id belongs to {len(people)} different people, in unrelated cohorts.")
    if unsearched:
        lines.append(
            "The ledger cannot tell whether this patient is in these releases, for which it has no "
            f"ids: {', '.join(unsearched)}."
        )
    totals = ("attempts", "epsilon", "releases_without_dp")
    document = {
        "releases": [release for each in documents for release in each["releases"]],
        **{key: max((each[key] for each in documents), default=0) for key in totals},
        "people": documents,
        "unknown": unsearched,
    }
    return Reply(document, "\n\n".join(lines))


def _person(runs: list["Run"]) -> tuple[dict[str, Any], str]:
    releases = [run for run in runs if run.counts_as_release]
    epsilon = sum(run.facts.epsilon or 0 for run in releases)
    without_dp = sum(r.facts.epsilon is None and r.facts.basis != "reissue" for r in releases)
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
        lines += (
            f"Purpose: {one_line(p)}" for p in dict.fromkeys(run.facts.purpose for run in releases)
        )
    return document, "\n".join(lines)


@ledger.command()
@argument("run_id")
@option("--reason", required=True, metavar="TEXT")
@option(
    "--notice", type=flags.PATH, metavar="FILE", help="Default: notices/RUN_ID.pdf in the site."
)
@option("--role", type=click.Choice(["dpo", "controller"]), help="Withdraw as this officer.")
@option("--key", metavar="FILE|URI", help="With --role: your key, as for approve.")
@flags.site
def withdraw(
    run_id: str,
    reason: str,
    notice: Path | None,
    role: "SignoffRole | None",
    key: str | None,
    site: Path | None,
) -> Reply:
    """Take a file back from all who hold its rows, and seal a notice for each."""
    from gatekeeper.core.errors import InputError
    from gatekeeper.release.withdraw import officer, withdraw, write_notices

    if key and not role:
        raise click.UsageError("--key needs --role.")
    if notice and (os.path.lexists(notice) or not notice.parent.is_dir()):
        raise InputError(
            f"The notice cannot be written to {notice}.",
            "Name a new file in a folder that exists. Nothing was withdrawn.",
        )
    opened = opened_site()
    by = {"account": getpass.getuser()} | (officer(opened, role, key, asker()) if role else {})
    done = withdraw(opened, run_id, reason, by)  # first, so that no failing key keeps it alive
    files, warnings = {}, []
    try:
        files = write_notices(opened, run_id, notice)
    except InputError as error:
        unsealed = InputError(
            "The withdrawal is recorded, but its notices could not be sealed.",
            "Mend what follows, and run the same command again.",
            more=error.problems,
        )
        if notice:
            raise unsealed from None
        warnings = list(unsealed.problems)

    def named(runs: list["Run"]) -> list[dict[str, str]]:
        return [{"run_id": run.run_id, "recipient": one_line(run.facts.recipient)} for run in runs]

    holders = [each | {"notice": files.get(each["run_id"])} for each in named(done.holders)]
    stopped, earlier = named(done.stopped), named(done.earlier)
    lines = [
        f"{run_id} is recorded as withdrawn. Send each recipient their notice, and have them "
        "delete the file: their copy still verifies without it.",
        *(f"  {e['run_id']}  {e['recipient']}  {e['notice'] or ''}".rstrip() for e in holders),
        *(
            f"Stopped before sign-off: {run.run_id}. `gatekeeper reject {run.facts.folder}` puts "
            "that on its dossier."
            for run in done.stopped
        ),
        *("Its first rows stay out as {run_id}, with {recipient}".format(**e) for e in earlier),
        *(f"Warning: {warning}" for warning in warnings),
    ]
    document = _document(done.run) | {
        "notice": files.get(run_id),
        "recipients": holders,
        "stopped": stopped,
        "earlier": earlier,
        "warnings": [warning.model_dump() for warning in warnings],
    }
    return Reply(document, "\n".join(lines))


@ledger.command()
@argument("folders", nargs=-1, required=True, type=flags.PATH, metavar="FOLDER...")
@flags.site
def restore(folders: tuple[Path, ...], site: Path | None) -> Reply:
    """Give the site its copy of an approved file, from the run's dossier and release."""
    from gatekeeper.release import copies

    run = copies.restore(opened_site(), folders)
    return Reply(_document(run), f"The site now has the file of {run.run_id}, and can reuse it.")


def _document(run: "Run") -> dict[str, Any]:
    facts = run.facts.model_dump(mode="json", exclude={"marks"})
    return facts | run.model_dump(mode="json", exclude={"facts"})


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
            one_line(run.facts.recipient),
        )
        for run in runs
    )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
