"""`approve` and `reject`: a person's signature on a decision."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import Choice, argument, option

from gatekeeper.cli import flags
from gatekeeper.cli.commands.site import opened_site
from gatekeeper.cli.flags import PATH
from gatekeeper.cli.reply import Command, Reply, asker, labelled, say, wants_json

if TYPE_CHECKING:
    from gatekeeper.core.policy import SignoffRole
    from gatekeeper.core.record import Record


_signing = flags.together(
    argument("run", type=PATH),
    option("--role", required=True, type=Choice(["dpo", "controller"])),
    option(
        "--key",
        metavar="FILE|URI",
        help="Your PEM or PKCS#12 key, or a pkcs11: URI (a trial site has its own). The passphrase "
        "or PIN comes from GATEKEEPER_<ROLE>_PASSPHRASE[_FILE] or a prompt.",
    ),
    flags.site,
)


@click.command(cls=Command)
@_signing
@option(
    "--signed",
    type=PATH,
    multiple=True,
    metavar="PDF...",
    help="Both reports, as you signed them with your own software. In place of --key.",
)
@argument("more", type=PATH, nargs=-1, metavar="")
def approve(
    run: Path,
    role: "SignoffRole",
    key: str | None,
    signed: tuple[Path, ...],
    more: tuple[Path, ...],
    **_: Any,
) -> Reply:
    """Sign a run's decision. The last signature releases it."""
    from gatekeeper.release import signoff

    if more and not signed:
        raise click.UsageError(f"Got unexpected extra argument ({more[0]})")
    if signed and key:
        raise click.UsageError("Give either --key or --signed.")
    site = opened_site()
    review = signoff.review(run, site, role)
    record, warnings = review.record, review.warnings
    say("\n".join([_summary(record, run), *(f"Warning: {w}" for w in warnings)]), sys.stderr)
    if signed:
        reports = {str(path): path.read_bytes() for path in signed + more}
        missing = signoff.approve_signed(run, site, role, reports, seen=review.digest)
    else:
        if not wants_json():
            _confirm(role)
        missing = signoff.approve(run, site, role, key=key, unlock=asker(), seen=review.digest)
    document = {
        "status": "awaiting_signoff" if missing else "released",
        "run_id": record.run_id,
        "role": role,
        "missing_roles": list(missing),
        "warnings": [warning.model_dump() for warning in warnings],
        "release": None if missing else str(run / "release"),
    }
    next_step = f"Still to sign: {', '.join(missing)}." if missing else f"Released: {run}/release"
    return Reply(document, f"Signed as {role}. {next_step}")


@click.command(cls=Command)
@_signing
@option("--reason", required=True, metavar="TEXT", help="Kept in the ledger.")
def reject(run: Path, role: "SignoffRole", key: str | None, reason: str, **_: Any) -> Reply:
    """Refuse to sign a run's decision, and delete its file."""
    from gatekeeper.release import signoff

    site = opened_site()
    problems = signoff.reject(run, site, role, reason, key=key, unlock=asker())
    document = {
        "status": "rejected",
        "role": role,
        "reason": reason,
        "dossier_signed": not problems,
        "warnings": [problem.model_dump() for problem in problems],
    }
    lines = [f"Rejected as {role}. The file is deleted, and your reason is in the ledger."]
    lines += (f"Warning: {problem}" for problem in problems)
    lines.append(
        "The dossier does not show the rejection. Once that is mended, reject again."
        if problems
        else f"{run / 'audit' / 'report.pdf'} now says so too."
    )
    return Reply(document, "\n".join(lines))


def _confirm(role: str) -> None:
    from gatekeeper.core.errors import InputError

    print(f"Sign this as {role}? Type yes: ", end="", file=sys.stderr, flush=True)
    answer = ""
    with suppress(OSError, UnicodeError):  # under nohup, say, nothing can be read
        answer = sys.stdin.readline() if sys.stdin else ""
    if answer.strip().lower() != "yes":
        raise InputError(
            "Nothing was signed, and the run still awaits sign-off.",
            "Answer yes to sign. With --json, a script signs without the question.",
        )


def _summary(record: "Record", run: Path) -> str:
    assert record.file and record.decision.selected
    terms, selected = record.terms, record.candidate(record.decision.selected)
    findings = {finding.rule: finding for finding in selected.findings}
    parts = record.reuse.parts if record.reuse and not record.reuse.retested else ()
    newest = f" in its newest part, of {sum(p.patients for p in parts):,}" if parts[1:] else ""
    facts = [
        ("Recipient", terms.recipient),
        ("Purpose", terms.purpose),
        ("Legal basis", terms.legal_basis),
        ("Ethics", terms.ethics_reference),
        *(("Condition", condition) for condition in terms.conditions),
        ("Patients", f"{record.cohort.patients:,}{newest}"),
        ("Earlier", f"at most {record.history.release_count} releases for any one of them"),
        ("File", f"{record.file.name}, {record.file.rows:,} rows, made by {selected.title}"),
        ("SHA-256", record.file.sha256),
        *(("File", f"{file.name}, {file.rows:,} rows") for file in record.data_files[1:]),
        ("Valid to", str(record.expires)),
        ("Full report", str(run / "audit" / "report.pdf")),
    ]
    lines = [f"Run {record.run_id} passed every rule of the policy {record.policy.name}."]
    lines += labelled(facts)
    lines.append("Rules")
    for outcome in record.decision.assessments[selected.name].outcomes:
        finding = findings.get(outcome.rule)
        figure = "not applicable"
        if finding and finding.value is not None:
            figure = f"{finding.value:.3g} ({finding.lower:.3g} to {finding.upper:.3g})"
        side = {"floor": "at least", "ceiling": "at most", "tripwire": "not shown to exceed"}
        lines.append(
            f"  {outcome.rule.replace('_', ' '):<14}{outcome.verdict:<6}{figure:<32}"
            f"{side[outcome.test]} {outcome.limit:g}"
        )
    if record.trial:
        lines.append("This is a trial site. Its signatures vouch for no hospital.")
    return "\n".join(lines)
