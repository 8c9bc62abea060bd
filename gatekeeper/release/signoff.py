"""A person's signature on a run that awaits it.

Each step is skipped where it is already done, so repeating a command that was killed completes it.
"""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from pyhanko.sign.signers import Signer

from gatekeeper.core.errors import InputError, VerificationError
from gatekeeper.core.policy import SignoffRole
from gatekeeper.core.record import Record
from gatekeeper.files import lock, rename_durably, write_atomically
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.store import Ledger, open_ledger
from gatekeeper.release import later_releases, opt_outs, publish
from gatekeeper.release.signed_elsewhere import handed_in
from gatekeeper.release.verification import Signed, has_expired
from gatekeeper.release.verify import REPORT, check_folder, digests
from gatekeeper.signing import chain, fields, sign
from gatekeeper.signing.certificates import fingerprint, name_of
from gatekeeper.signing.examine import examine
from gatekeeper.signing.keys import Ask
from gatekeeper.site.folder import Site
from gatekeeper.site.role_keys import open_key

_WAIT_SECONDS = 60  # for another officer who is signing at the same moment
_LONGEST_REASON = 2000
_NOT_AWAITING = {
    "released": ("This run is already released.", "`gatekeeper ledger withdraw` takes it back."),
    "refused": ("This run was refused.", "No signature can release it. Its report says why."),
    "rejected": ("This run was rejected.", "Start a new run."),
    "withdrawn": ("This run was withdrawn.", "Start a new run."),
}


def review(run: Path, site: Site, role: SignoffRole) -> Record:
    """The decision that an approval would sign, once everything has been checked."""
    with lock(run, _WAIT_SECONDS):
        return _checked(run, site, role)["audit"].record


def approve(
    run: Path,
    site: Site,
    role: SignoffRole,
    *,
    key: str | None = None,
    ask: Ask | None = None,
    reviewed: Record | None = None,
) -> tuple[SignoffRole, ...]:
    """Sign both editions, and publish if nobody else has to. Returns the roles still missing."""
    with open_key(site, role, key, ask) as signer, lock(run, _WAIT_SECONDS):
        who = _identify(site, signer, role)
        editions = _as_reviewed(run, site, role, reviewed)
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
    reports: Sequence[Path],
    *,
    reviewed: Record | None = None,
) -> tuple[SignoffRole, ...]:
    """As `approve`, with both editions as the officer signed them in their own software."""
    with lock(run, _WAIT_SECONDS):
        editions = _as_reviewed(run, site, role, reviewed)
        given = handed_in(reports, editions, site, role)
        signed = {n: _valid(sign.preserve(pdf, site), site) for n, pdf in given.reports.items()}
        who = given.signature.model_dump(include={"role", "name", "fingerprint"})
        return _conclude(run, site, role, who, editions, signed)


def reject(
    run: Path,
    site: Site,
    role: SignoffRole,
    reason: str,
    *,
    key: str | None = None,
    ask: Ask | None = None,
) -> bool:
    """Record the reason and delete the file. Returns whether the dossier bears the rejection.

    Damage to the run's folder is a reason to reject, so it never stands in the way. The ledger
    then holds the rejection alone.
    """
    reason = reason.strip()
    if not 0 < len(reason) <= _LONGEST_REASON:
        raise InputError("A rejection needs a reason.", f"Give 1 to {_LONGEST_REASON} characters.")
    with open_key(site, role, key, ask) as signer, lock(run, _WAIT_SECONDS):
        who = _identify(site, signer, role)
        record = _awaiting(run, role, finishing_rejection=True)
        with open_ledger(site.ledger_path, site.secret) as ledger:
            if _entry(ledger, record, or_else="rejected").status != "rejected":
                ledger.append("rejection", record.run_id, {**who, "reason": reason})
        try:
            dossier = check_folder(run / "audit", site.trust())
            if not dossier.rejection:
                pdf = _valid(sign.reject(dossier.pdf, site, signer, role, reason), site)
                write_atomically(run / "audit" / REPORT, pdf, via=run)
            in_dossier = True
        except (VerificationError, InputError):
            in_dossier = False
        marker = {"version": 1, "run_id": record.run_id, **who, "reason": reason}
        write_atomically(run / publish.REJECTION, json.dumps(marker, indent=1).encode())
        shutil.rmtree(run / "pending")
        return in_dossier


def _as_reviewed(
    run: Path, site: Site, role: SignoffRole, reviewed: Record | None
) -> dict[str, Signed]:
    editions = _checked(run, site, role)
    if reviewed is not None and reviewed != editions["audit"].record:
        raise VerificationError("The run changed while you were reading.", "Review it again.")
    return editions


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
            )
        if not missing and entry.status != "released":
            ledger.append("release", record.run_id, {})
    if not missing:
        rename_durably(run / "pending", run / "release")
        publish.open_to_readers(run / "release", like=run / "audit")
    return missing


def _checked(run: Path, site: Site, role: SignoffRole) -> dict[str, Signed]:
    """Both editions by their folder's name, if nothing has changed and the release is still due."""
    _awaiting(run, role)
    trust = site.trust()
    dossier = check_folder(run / "audit", trust)
    pending = check_folder(run / "pending", trust, signoff_due=False)
    record, cut = dossier.record, pending.record
    if (cut.edition, cut.run_id, digests(cut)) != ("shareable", record.run_id, digests(record)):
        raise VerificationError("pending/ belongs to another run.", "Reject this one.")
    if dossier.rejection:
        raise InputError(*_NOT_AWAITING["rejected"])
    if has_expired(record):
        raise InputError(
            f"The decision expired on {record.expires}.", "Reject this run, and start a new one."
        )
    with open_ledger(site.ledger_path, site.secret) as ledger:
        # A run that the ledger has as released was killed just before its last rename.
        _entry(ledger, record, or_else=None if pending.missing_roles else "released")
        later_releases.recheck(record, ledger)
    opt_outs.recheck(record, site)
    return {"audit": dossier, "pending": pending}


def _awaiting(run: Path, role: SignoffRole, *, finishing_rejection: bool = False) -> Record:
    state, record = publish.state(run), publish.read_record(run)
    if state is None or record is None:
        raise InputError(
            f"{run} holds no run that awaits sign-off.",
            "Name the folder that was given to `gatekeeper run --out`, once the run has ended.",
        )
    unfinished = finishing_rejection and state == "rejected" and (run / "pending").exists()
    if state != "awaiting_signoff" and not unfinished:
        raise InputError(*_NOT_AWAITING[state])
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
        raise InputError(*_NOT_AWAITING[entry.status])
    return entry


def _identify(site: Site, signer: Signer, role: SignoffRole) -> dict[str, str]:
    assert signer.signing_cert is not None
    certificate = chain.from_asn1(signer.signing_cert)
    if fault := chain.fault(certificate, site.intermediates(), site.trust()):
        raise InputError(
            f"The certificate of {name_of(certificate)} ({role}) {fault}.",
            "Someone else whom the site lists for this role has to sign.",
        )
    return {"role": role, "name": name_of(certificate), "fingerprint": fingerprint(certificate)}


def _valid(pdf: bytes, site: Site) -> bytes:
    if problems := examine(pdf, site.trust()).problems:
        raise InputError(
            f"This signature would not verify. {' '.join(problem.cause for problem in problems)}",
            "Nothing was signed. Only a certificate that the site listed for this role when the "
            "report was sealed can sign it.",
        )
    return pdf
