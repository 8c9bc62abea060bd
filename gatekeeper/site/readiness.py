"""Finds what is wrong with a site's keys, or soon will be, before time is spent on training."""

import asyncio
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import combinations

from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509 import Certificate

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.policy import Policy, SignoffRole
from gatekeeper.core.request import NOT_STATED, Request
from gatekeeper.signing import chain, keys, sign, stamps
from gatekeeper.signing.certificates import Trust, name_of
from gatekeeper.signing.examine import DAMAGE
from gatekeeper.site.folder import CRL_FOLDER, TRUST_FILE, Site
from gatekeeper.site.role_keys import open_key
from gatekeeper.site.settings import Holder, Role

_NOTICE = timedelta(days=60)  # to have a new certificate issued
_RENEW = "Have the hospital's CA issue a new one, and enter it under `signers` in site.yaml."


def key_problems(
    site: Site, roles: Sequence[SignoffRole], ask: keys.Unlock = None
) -> list[Problem]:
    try:
        trust = site.trust()
    except InputError as error:
        return list(error.problems)
    found: list[Problem] = []
    signing: tuple[Role, ...] = ("seal", *roles)
    checks = (
        *(_role(site, role, trust) for role in signing),
        _seal_key(site, trust, ask),
        _shared_keys(site),
        _revocation_lists(site, trust),
        _time_stamps(site, trust),
    )
    for check in checks:
        try:
            found += check
        except InputError as error:
            found += error.problems
    return list(dict.fromkeys(found))


def terms_problems(site: Site, request: Request) -> Iterator[Problem]:
    """A draft that is run as it stands would use up its patients' room for a file for nobody."""
    for key in () if site.trial else ("purpose", "recipient"):
        if getattr(request, key).rstrip(".").casefold() == NOT_STATED.casefold():
            yield Problem(
                cause=f"The request states no {key}.",
                fix=f"Fill in `{key}`. Only a trial site runs a request without it.",
            )


def _role(site: Site, role: Role, trust: Trust) -> Iterator[Problem]:
    """One good certificate is enough: a deputy's expired one stops nobody."""
    faults = [_fault(site, holder, trust) for holder in site.holders(role)]
    if not faults:
        yield Problem(
            cause=f"The policy needs a signature as {role}, but the site lists nobody for it.",
            fix="Add that person's certificate under `signers` in site.yaml.",
        )
    elif all(faults):
        yield from filter(None, faults)


def _fault(site: Site, holder: Holder, trust: Trust) -> Problem | None:
    certificate = site.certificate(holder)
    key = certificate.public_key()
    fault = chain.fault(certificate, site.intermediates(), trust)
    if not (
        (isinstance(key, rsa.RSAPublicKey) and key.key_size >= 2048)
        or (isinstance(key, ec.EllipticCurvePublicKey) and key.key_size >= 256)
    ):
        fault = "has neither an RSA key of 2,048 bits nor an ECDSA key of 256 bits or more"
    if fault is None:
        return None
    who = f"{name_of(certificate)} ({holder.role})"
    return Problem(cause=f"The certificate of {who} {fault}.", fix=_RENEW)


def _seal_key(site: Site, trust: Trust, ask: keys.Unlock) -> Iterator[Problem]:
    (holder,) = site.holders("seal")
    if not trust.knows_as_seal(site.certificate(holder)):
        yield Problem(
            cause="The trust file does not know the site's seal, so no report would verify.",
            fix=f"Append {holder.certificate} to {TRUST_FILE}, and send that to the recipients.",
        )
    with open_key(site, "seal", unlock=ask):
        return


def _shared_keys(site: Site) -> Iterator[Problem]:
    held = [(h.role, site.certificate(h).public_key()) for h in site.settings.signers]
    for (role, key), (other_role, other_key) in combinations(held, 2):
        if role != other_role and key == other_key:
            yield Problem(
                cause=f"One key is listed both as {role} and as {other_role}.",
                fix="Give each role a key of its own.",
            )


def _revocation_lists(site: Site, trust: Trust) -> Iterator[Problem]:
    authorities = (*trust.authorities, *site.intermediates())
    for revocations in trust.revocations:
        which = f"The revocation list of {revocations.issuer.rfc4514_string()}"
        fix = f"Replace it in the site's {CRL_FOLDER} folder with the CA's current one."
        if not any(chain.is_issued_by(revocations, ca) for ca in authorities):
            yield Problem(cause=f"{which} is signed by none of the site's authorities.", fix=fix)
        elif chain.is_stale(revocations):
            yield Problem(cause=f"{which} is out of date.", fix=fix)


def _time_stamps(site: Site, trust: Trust) -> Iterator[Problem]:
    if (stamp := _trial_stamp(site, trust)) and not stamp.trusted:
        yield Problem(
            cause="The time-stamp server's certificate is not trusted, or no longer valid.",
            fix=f"Append the certificate of its authority to {TRUST_FILE}, or have it renewed.",
        )


def _trial_stamp(site: Site, trust: Trust) -> stamps.Stamp | None:
    server = sign.time_stamper(site)
    if server is None:
        return None
    probe = stamps.digest_of(b"gatekeeper time-stamp check")
    token = asyncio.run(server.async_timestamp(probe("sha256"), "sha256"))
    try:
        return stamps.read_stamp(token["content"], probe, trust, site.intermediates())
    except DAMAGE:
        raise InputError(
            f"The answer of the time-stamp server {site.timestamp_url} cannot be read.",
            "Check that it follows RFC 3161, and sends its certificate along.",
        ) from None


def signing_warnings(site: Site, policy: Policy) -> Iterator[Problem]:
    """Warn of what would keep reports from verifying later on, at a site whose keys work today."""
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
        if _end(certificate) < now + in_use + _NOTICE:
            yield _expires(who, _end(certificate), stamped=bool(site.timestamp_url))

    carried: Sequence[Certificate] = ()
    if stamp := _trial_stamp(site, trust):
        signers[stamp.server], carried = "the time-stamp server", stamp.carried
    if trust.revocations or stamp:
        for certificate, who in signers.items():
            if not chain.was_checked(certificate, [*site.intermediates(), *carried], trust):
                yield Problem(
                    cause=f"No revocation list of the site covers the certificate of {who}, or "
                    "that of an intermediate CA above it.",
                    fix=f"Copy each CA's complete list into the site's {CRL_FOLDER} folder. "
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
