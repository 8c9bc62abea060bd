"""A person's signature on a run that awaits it.

Each step is skipped where it is already done, so repeating a command that was killed completes it.
"""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pyhanko.sign.signers import Signer

from gatekeeper.core.errors import InputError, Problem, VerificationError
from gatekeeper.core.policy import SignoffRole
from gatekeeper.core.record import Record
from gatekeeper.files import lock, rename_durably, write_atomically
from gatekeeper.ledger import queries
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.store import Ledger, open_ledger
from gatekeeper.release import copies, later_releases, notices, publish
from gatekeeper.release.signed_elsewhere import handed_in
from gatekeeper.release.verify import REPORT, Signed, check_folder, digests, has_expired
from gatekeeper.signing import fields, sign
from gatekeeper.signing.examine import examine
from gatekeeper.signing.keys import Unlock
from gatekeeper.site.folder import Site
from gatekeeper.site.role_keys import Key, identify, open_key

_WAIT_SECONDS = 60  # for another officer who is signing at the same moment
_LONGEST_REASON = 2000
_NOT_AWAITING = {
    "released": ("This run is already released.", "`gatekeeper ledger withdraw` takes it back."),
    "refused": ("This run was refused.", "No signature can release it. Its report says why."),
    "rejected": ("This run was rejected.", "Start a new run."),
    "withdrawn": ("This run was withdrawn.", "Start a new run."),
}


@dataclass(frozen=True)
class Review:
    """What an approval would sign, once everything has been checked."""

    editions: dict[str, Signed]  # by their folder's name: audit and pending
    warnings: list[Problem]

    @property
    def record(self) -> Record:
        return self.editions["audit"].record

    @property
    def digest(self) -> str:
        """Identifies the sealed dossier. Another officer's signature does not change it."""
        return self.editions["audit"].sealed_sha256


def review(run: Path, site: Site, role: SignoffRole) -> Review:
    """Raise whatever would stop an approval, and sign nothing."""
    with lock(run, _WAIT_SECONDS):
        return _checked(run, site, role)


def approve(
    run: Path,
    site: Site,
    role: SignoffRole,
    *,
    key: Key = None,
    unlock: Unlock = None,
    seen: str | None = None,
) -> tuple[SignoffRole, ...]:
    """Sign both editions, publish if nobody else has to, and return the roles still missing.

    `seen` is the digest of the review that the officer read. Nothing else is signed.
    """
    with open_key(site, role, key, unlock) as signer, lock(run, _WAIT_SECONDS):
        who = identify(site, signer, role)
        editions = _checked(run, site, role, seen).editions
        signed = {}
        for name, edition in editions.items():
            if role in edition.missing_roles:
                shown = _appearance(edition, site, role, who["name"])
                signed[name] = _valid(sign.approve(edition.pdf, site, signer, role, shown), site)
        return _conclude(run, site, role, who, editions, signed)


def approve_signed(
    run: Path,
    site: Site,
    role: SignoffRole,
    reports: Mapping[str, bytes],
    *,
    seen: str | None = None,
) -> tuple[SignoffRole, ...]:
    """As `approve`, with both editions as the officer signed them elsewhere, by file name."""
    with lock(run, _WAIT_SECONDS):
        editions = _checked(run, site, role, seen).editions
        signature, given = handed_in(reports, editions, site, role)
        signed = {n: _valid(sign.preserve(pdf, site), site) for n, pdf in given.items()}
        who = signature.model_dump(include={"role", "name", "fingerprint"})
        return _conclude(run, site, role, who, editions, signed)


def reject(
    run: Path,
    site: Site,
    role: SignoffRole,
    reason: str,
    *,
    key: Key = None,
    unlock: Unlock = None,
    run_id: str | None = None,
) -> tuple[Problem, ...]:
    """Record the reason, delete the file, and return what keeps the dossier from showing that.

    Damage to the run's folder is a reason to reject, so it never stands in the way. The ledger
    then holds the rejection alone, and rejecting again completes the dossier once it can.
    `run_id` is the run that the officer means, and no other is rejected.
    """
    with open_key(site, role, key, unlock) as signer, lock(run, _WAIT_SECONDS):
        _enter_rejection(run, site, role, identify(site, signer, role), reason, run_id)
        try:
            _show_rejection(run, site, signer, role, reason.strip())
        except (VerificationError, InputError) as error:
            return error.problems
        return ()


def reject_unsigned(
    run: Path, site: Site, role: SignoffRole, reason: str, who: Mapping[str, str], run_id: str
) -> None:
    """As `reject`, without a key. The dossier shows the rejection only once an officer signs it."""
    with lock(run, _WAIT_SECONDS):
        _enter_rejection(run, site, role, {"role": role, **who}, reason, run_id)


def _enter_rejection(
    run: Path,
    site: Site,
    role: SignoffRole,
    who: Mapping[str, str],
    reason: str,
    run_id: str | None,
) -> None:
    if not 0 < len(reason.strip()) <= _LONGEST_REASON:
        raise InputError("A rejection needs a reason.", f"Give 1 to {_LONGEST_REASON} characters.")
    record, details = _awaiting(run, role, or_else="rejected"), {**who, "reason": reason.strip()}
    if run_id not in (None, record.run_id):
        raise VerificationError("The run changed while you were reading.", "Review it again.")
    with open_ledger(site.ledger_path, site.secret) as ledger:
        if _entry(ledger, record, or_else="rejected").status != "rejected":
            ledger.append("rejection", record.run_id, details)
    if not (run / publish.REJECTION).exists():
        marker = {"version": 1, "run_id": record.run_id, **details}
        write_atomically(run / publish.REJECTION, json.dumps(marker, indent=1).encode())
    elif not (run / "pending").exists() and check_folder(run / "audit", site.trust()).covered:
        raise _not_awaiting("rejected")
    copies.discard(site, record.run_id)
    if (run / "pending").exists():
        shutil.rmtree(run / "pending")


def _show_rejection(run: Path, site: Site, signer: Signer, role: SignoffRole, reason: str) -> None:
    """Have the officer sign the dossier as rejected, and seal it into a page that says so."""
    report, dossier = run / "audit" / REPORT, check_folder(run / "audit", site.trust())
    if not dossier.rejection:
        signed = _valid(sign.reject(dossier.pdf, site, signer, role, reason), site)
        write_atomically(report, signed, via=run)
        dossier = check_folder(run / "audit", site.trust())
    write_atomically(report, notices.of_rejection(dossier, site), via=run)


def _appearance(edition: Signed, site: Site, role: SignoffRole, name: str) -> bytes | None:
    """None where page 1 has no place for it, as in a report that version 1 sealed."""
    size = fields.place_size(edition.pdf, role)
    if size is None:
        return None
    from gatekeeper.report.pdf import render_approval  # WeasyPrint loads only where it is needed

    return render_approval(name, role, size, edition.record.language, site.templates)


def _conclude(
    run: Path,
    site: Site,
    role: SignoffRole,
    who: dict[str, str],
    editions: dict[str, Signed],
    signed: dict[str, bytes],
) -> tuple[SignoffRole, ...]:
    """Keep the newly signed reports, tell the ledger, and publish if nobody else has to sign."""
    record = editions["audit"].record
    missing = tuple(
        other
        for other in record.policy.signoff
        if other != role and any(other in e.missing_roles for e in editions.values())
    )
    with open_ledger(site.ledger_path, site.secret) as ledger:
        entry = _entry(ledger, record, or_else="released")
        later_releases.recheck(record, ledger)
        for name, pdf in signed.items():
            write_atomically(run / name / REPORT, pdf, via=run)
        if role not in entry.signed:
            ledger.append("signature", record.run_id, who)
        elif missing and not signed:
            raise InputError(
                f"The {role} has already signed this run.",
                f"It waits for the {' and the '.join(missing)}.",
                code="already_signed",
            )
        if not missing and entry.status != "released":
            ledger.append("release", record.run_id, {})
    if not missing:
        rename_durably(run / "pending", run / "release")
        publish.open_to_readers(run / "release", like=run / "audit")
    return missing


def _checked(run: Path, site: Site, role: SignoffRole, seen: str | None = None) -> Review:
    """Check that nothing has changed, and that the release is still due."""
    _awaiting(run, role)
    trust = site.trust()
    dossier = check_folder(run / "audit", trust)
    pending = check_folder(run / "pending", trust, signoff_due=False)
    record, cut = dossier.record, pending.record
    if (cut.edition, cut.run_id, digests(cut)) != ("shareable", record.run_id, digests(record)):
        raise VerificationError("pending/ belongs to another run.", "Reject this one.")
    if seen is not None and seen != dossier.sealed_sha256:
        raise VerificationError("The run changed while you were reading.", "Review it again.")
    if dossier.rejection:
        raise _not_awaiting("rejected")
    if has_expired(record):
        raise InputError(
            f"The decision expired on {record.expires}.",
            "Reject this run, and start a new one.",
            code="expired",
        )
    with open_ledger(site.ledger_path, site.secret) as ledger:
        # A run that the ledger has as released was killed just before its last rename.
        _entry(ledger, record, or_else=None if pending.missing_roles else "released")
        later_releases.recheck(record, ledger)
    return Review({"audit": dossier, "pending": pending}, _opt_outs(record, site))


def _opt_outs(record: Record, site: Site) -> list[Problem]:
    """Raise InputError if a patient has opted out since the run, and return what to check."""
    if record.request is None or record.request.opt_out is None:
        return []
    from gatekeeper.cohort import optout

    lines = optout.read_opt_outs(record.request) or []
    with open_ledger(site.ledger_path, site.secret) as ledger:
        run = queries.find(ledger, record.run_id)
        found = optout.match(lines, lambda keys: queries.among(ledger, run, keys))
    if since := max(len(found.keys) - (record.reuse.opted_out if record.reuse else 0), 0):
        raise InputError(
            f"Since this run, {since} of its patients opted out.",
            "Reject it, and start a new run, which leaves them out.",
            code="opted_out",
        )
    if not found.unmatched:
        return optout.notes(found, record.request.patient_id)
    return [
        Problem(
            cause=f"None of this run's patients matches {optout.named(found.unmatched)} of the "
            f"opt-out list. Patients whom the run itself left out: {record.cohort.opted_out or 0}.",
            fix=f"Check that new lines hold the id as `{record.request.patient_id}` is written.",
        )
    ]


def _awaiting(run: Path, role: SignoffRole, or_else: str | None = None) -> Record:
    state, record = publish.state(run), publish.read_record(run)
    if state is None or record is None:
        raise InputError(
            f"{run} holds no run that awaits sign-off.",
            "Name the folder that was given to `gatekeeper run --out`, once the run has ended.",
        )
    if state not in ("awaiting_signoff", or_else):
        raise _not_awaiting(state)
    if role not in record.policy.signoff:
        raise InputError(
            f"The policy {record.policy.name} asks for no signature as {role}.",
            f"It names: {', '.join(record.policy.signoff)}.",
        )
    return record


def _entry(ledger: Ledger, record: Record, or_else: str | None) -> Run:
    """The ledger has the last word: a folder restored from a backup cannot undo a rejection."""
    entry = ledger.runs().get(record.run_id)
    if entry is None:
        raise InputError(
            f"This site's ledger does not know the run {record.run_id}.",
            "Name the site that the run was made with.",
        )
    if entry.status not in ("awaiting_signoff", or_else):
        raise _not_awaiting(entry.status)
    return entry


def _not_awaiting(status: str) -> InputError:
    return InputError(*_NOT_AWAITING[status], code=status)


def _valid(pdf: bytes, site: Site) -> bytes:
    if problems := examine(pdf, site.trust()).problems:
        raise InputError(
            f"This signature would not verify. {' '.join(problem.cause for problem in problems)}",
            "Nothing was signed. Only a certificate that the site listed for this role when the "
            "report was sealed can sign it.",
        )
    return pdf
