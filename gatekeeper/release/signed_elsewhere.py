"""Checks reports that an officer signed with their own software, before they are taken in."""

from collections.abc import Mapping, Sequence

from gatekeeper.core.errors import InputError, Problem, VerificationError
from gatekeeper.core.policy import SignoffRole
from gatekeeper.release.verify import REPORT, Signed
from gatekeeper.signing.additions import holds_leftovers
from gatekeeper.signing.certificates import fingerprint
from gatekeeper.signing.examine import Signature, examine
from gatekeeper.site.folder import Site


def handed_in(
    files: Mapping[str, bytes], editions: Mapping[str, Signed], site: Site, role: SignoffRole
) -> tuple[Signature, dict[str, bytes]]:
    """Check files, by name. Each must be one of the run's reports, plus this one signature.

    Returns the signature and, by folder, the reports that were not taken in before.
    """
    fix = (
        f"Nothing was taken in. Sign fresh copies of {_listed(list(editions))} in the field "
        f"`{role}`, and change nothing else."
    )
    listed = set(map(fingerprint, site.certificates(role)))
    reports, signatures = {}, []
    for path, pdf in files.items():
        name = _edition_of(pdf, editions, role)
        if name is None:
            raise VerificationError(
                f"{path} is not one of this run's reports with a signature appended. It was "
                "saved anew or changed, belongs to another run, or someone has signed since.",
                fix,
            )
        try:
            examined = examine(pdf, site.trust())
        except VerificationError as error:
            raise VerificationError(f"{path}: {error.problems[0].cause}", fix) from None
        VerificationError.raise_if_any(
            Problem(cause=f"{path}: {problem.cause}", fix=fix) for problem in examined.problems
        )
        edition = editions[name]
        if holds_leftovers(pdf, edition.pdf):
            raise VerificationError(
                f"{path} holds hidden content, such as a deleted comment or attachment.", fix
            )
        own = [found for found in examined.signatures if found.role == role]
        others = [found for found in examined.signatures if found.role != role]
        if not own:
            raise VerificationError(f"{path} bears no signature as {role}.", fix)
        if len(own) > 1 or own[0].rejects or _signers(others) - _signers(edition.signatures):
            raise VerificationError(f"{path} gained more than one approval as {role}.", fix)
        if own[0].fingerprint not in listed:
            raise VerificationError(f"The site no longer lists {own[0].name} as {role}.", fix)
        more_to_come = site.timestamp_url or set(edition.missing_roles) - {role}
        if more_to_come and not examined.allows_more_signatures:
            raise InputError(
                f"The signature on {path} locks the document, so nothing could follow it.",
                "Sign a fresh copy with the option to lock the document turned off.",
            )
        signatures += own
        if role in edition.missing_roles:
            reports[name] = pdf

    if lacking := [n for n, e in editions.items() if role in e.missing_roles and n not in reports]:
        raise InputError(
            f"A signed copy of {_listed(lacking)} is missing.",
            "An approval signs both reports. Name both signed files after --signed.",
        )
    if len(_signers(signatures)) > 1:
        raise VerificationError("Different people signed the two reports.", fix)
    return signatures[0], reports


def _edition_of(pdf: bytes, editions: Mapping[str, Signed], role: SignoffRole) -> str | None:
    """A file that was taken in before, by a command that was killed, may be handed in again."""
    for name, edition in editions.items():
        if (
            pdf.startswith(edition.pdf)
            if role in edition.missing_roles
            else edition.pdf.startswith(pdf)
        ):
            return name
    return None


def _signers(signatures: Sequence[Signature]) -> set[tuple[str, bool, str]]:
    return {(found.role, found.rejects, found.fingerprint) for found in signatures}


def _listed(folders: list[str]) -> str:
    return " and ".join(f"{name}/{REPORT}" for name in folders)
