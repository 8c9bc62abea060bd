"""Warns in good time of what would keep a site's reports from verifying later on."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from cryptography.x509 import Certificate

from gatekeeper.core.errors import Problem
from gatekeeper.core.policy import Policy
from gatekeeper.signing import revocation
from gatekeeper.signing.certificates import name_of
from gatekeeper.site.folder import CRL_FOLDER, Site
from gatekeeper.site.settings import Role

NOTICE = timedelta(days=60)  # to have a new certificate issued


def signing_warnings(site: Site, policy: Policy) -> Iterator[Problem]:
    """For a site whose keys work today."""
    now, trust = datetime.now(UTC), site.trust()
    authorities = [*trust.authorities, *site.intermediates()]
    roles: tuple[Role, ...] = ("seal", *policy.signoff)
    signers = {
        certificate: f"{name_of(certificate)} ({role})"
        for role in roles
        for certificate in site.certificates(role)
        if _end(certificate) > now
    }
    issuers = {ca: f"the authority {name_of(ca)}" for ca in _above(list(signers), authorities)}
    in_use = timedelta(days=0 if site.timestamp_url else policy.valid_days)
    for certificate, who in (signers | issuers).items():
        if _end(certificate) < now + in_use + NOTICE:
            yield _expires(who, _end(certificate), stamped=bool(site.timestamp_url))

    if trust.revocations or site.timestamp_url:
        for certificate, who in signers.items():
            if not revocation.was_checked(certificate, trust.revocations, authorities):
                yield Problem(
                    cause=f"No revocation list of the site covers the certificate of {who}.",
                    fix=f"Copy its CA's complete list into the site's {CRL_FOLDER} folder. "
                    "A delta list, or one for authorities only, is not enough.",
                )


def _end(certificate: Certificate) -> datetime:
    return certificate.not_valid_after_utc


def _above(issued: list[Certificate], authorities: list[Certificate]) -> list[Certificate]:
    """The authorities that these depend on. Of one that was renewed, the latest certificate."""
    latest = {authority.subject: authority for authority in sorted(authorities, key=_end)}
    found = list(issued)
    for certificate in found:
        if (issuer := latest.get(certificate.issuer)) and issuer not in found:
            found.append(issuer)
    return found[len(issued) :]


def _expires(who: str, end: datetime, *, stamped: bool) -> Problem:
    cause = f"The certificate of {who} expires on {end:%Y-%m-%d}."
    if stamped:
        return Problem(cause=f"{cause} It can sign nothing after that.", fix="Have it renewed.")
    return Problem(
        cause=f"{cause} After that day, no report that depends on it will verify.",
        fix="Have it renewed before you release, or name a time-stamp server as timestamp_url "
        "in site.yaml.",
    )
