"""`approve` and `reject`: a person's signature on a decision."""

import argparse
import getpass
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from gatekeeper.cli.reply import Commands, Reply, add_command, add_site, may_prompt, site_folder

if TYPE_CHECKING:
    from gatekeeper.core.record import Record


def register(commands: Commands) -> None:
    approve = add_command(
        commands, "approve", "sign a run's decision; the last signature releases it", _approve
    )
    reject = add_command(
        commands, "reject", "refuse to sign a run's decision, and delete its file", _reject
    )
    for parser in (approve, reject):
        parser.add_argument("run", type=Path, metavar="RUN", help="the run's folder")
        parser.add_argument("--role", required=True, choices=("dpo", "controller"))
        parser.add_argument(
            "--key",
            metavar="FILE|URI",
            help="your PEM or PKCS#12 key, or a pkcs11: URI (a trial site has its own); the "
            "passphrase or PIN comes from GATEKEEPER_<ROLE>_PASSPHRASE[_FILE] or a prompt",
        )
        add_site(parser)
    reject.add_argument("--reason", required=True, metavar="TEXT", help="kept in the ledger")


def _approve(arguments: argparse.Namespace) -> Reply:
    from gatekeeper.core.errors import InputError
    from gatekeeper.release import signoff
    from gatekeeper.site.folder import open_site

    site, run, role = open_site(site_folder(arguments)), arguments.run, arguments.role
    record = signoff.review(run, site, role)
    print(_summary(record, run), file=sys.stderr)
    if may_prompt(arguments):
        print(f"Sign this as {role}? Type yes: ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() != "yes":
            raise InputError("Nothing was signed.", "The run still awaits sign-off.")
    ask = getpass.getpass if may_prompt(arguments) else None
    missing = signoff.approve(run, site, role, key=arguments.key, ask=ask, reviewed=record)
    document = {
        "status": "awaiting_signoff" if missing else "released",
        "run_id": record.run_id,
        "role": role,
        "missing_roles": list(missing),
        "release": None if missing else str(run / "release"),
    }
    next_step = f"Still to sign: {', '.join(missing)}." if missing else f"Released: {run}/release"
    return Reply(document, f"Signed as {role}. {next_step}")


def _reject(arguments: argparse.Namespace) -> Reply:
    from gatekeeper.release import signoff
    from gatekeeper.site.folder import open_site

    site, role, reason = open_site(site_folder(arguments)), arguments.role, arguments.reason
    ask = getpass.getpass if may_prompt(arguments) else None
    in_dossier = signoff.reject(arguments.run, site, role, reason, key=arguments.key, ask=ask)
    where = "the ledger and the dossier" if in_dossier else "the ledger; the dossier stays unsigned"
    return Reply(
        {"status": "rejected", "role": role, "reason": reason, "dossier_signed": in_dossier},
        f"Rejected as {role}. The file is deleted, and your reason is in {where}.",
    )


def _summary(record: "Record", run: Path) -> str:
    assert record.file and record.decision.selected
    terms, selected = record.terms, record.candidate(record.decision.selected)
    findings = {finding.rule: finding for finding in selected.findings}
    facts = [
        ("Recipient", terms.recipient),
        ("Purpose", terms.purpose),
        ("Legal basis", terms.legal_basis),
        ("Ethics", terms.ethics_reference),
        *(("Condition", condition) for condition in terms.conditions),
        ("Patients", f"{record.cohort.patients:,}"),
        ("Earlier", f"at most {record.history.release_count} releases for any one of them"),
        ("File", f"{record.file.name}, {record.file.rows:,} rows, made by {selected.title}"),
        ("SHA-256", record.file.sha256),
        ("Valid to", str(record.expires)),
        ("Full report", str(run / "audit" / "report.pdf")),
    ]
    lines = [f"Run {record.run_id} passed every rule of the policy {record.policy.name}."]
    lines += (f"  {label:<14}{text}" for label, text in facts)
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
