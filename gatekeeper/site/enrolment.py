"""Makes a site from the certificates of the hospital's own authority."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cryptography.x509 import Certificate

from gatekeeper.core.errors import InputError
from gatekeeper.core.policy import SignoffRole
from gatekeeper.signing import keys
from gatekeeper.signing.certificates import is_authority, load_certificates, read, to_pem
from gatekeeper.site import folder as site
from gatekeeper.site.readiness import key_problems


@dataclass(frozen=True)
class Credentials:
    authorities: Sequence[Path]
    seal_key: str  # a file, or a PKCS#11 URI
    seal_certificate: Path | None = None  # a PKCS#12 file brings its own
    seal_passphrase_file: Path | None = None
    officers: Mapping[SignoffRole, Sequence[Path]] = field(default_factory=dict)
    crls: Sequence[Path] = ()


def create_site(
    folder: Path,
    hospital: str,
    credentials: Credentials,
    *,
    extras: Mapping[str, str | None] | None = None,
    ask: Callable[[str], str] | None = None,
) -> site.Site:
    """The site appears only if its seal works and every role that it lists could sign."""
    site.refuse_existing(folder)
    ask = cache(ask) if ask else None
    seal, carried = _own_and_issuers(_seal_certificates(credentials, ask), "the seal")
    files = {"certificates/seal.pem": to_pem([seal])}
    key = credentials.seal_key
    if not keys.is_token(key):
        key, files["keys/seal.key"] = "keys/seal.key", read(Path(key))
    passphrase_file = credentials.seal_passphrase_file
    signers: list[dict[str, str | None]] = [
        {
            "role": "seal",
            "certificate": "certificates/seal.pem",
            "key": key,
            "passphrase_file": str(passphrase_file.absolute()) if passphrase_file else None,
        }
    ]
    for role, paths in credentials.officers.items():
        for number, path in enumerate(paths, start=1):
            own, issuers = _own_and_issuers(load_certificates(path), str(path))
            name = f"certificates/{role}-{number}.pem"
            files[name] = to_pem([own])
            signers.append({"role": role, "certificate": name})
            carried += issuers

    given = [found for path in credentials.authorities for found in load_certificates(path)]
    authorities = list(filter(is_authority, given))
    if not authorities:
        raise InputError(
            "--ca names no certificate of a certificate authority.",
            "Give the root certificate of the CA that issued the seal's certificate.",
        )
    # The seal goes into the trust file, so that nobody else whom the CA certified can pose as it.
    files[site.TRUST_FILE] = to_pem([*authorities, seal])
    if intermediates := [ca for ca in dict.fromkeys(carried) if ca.subject != ca.issuer]:
        files[site.CHAIN_FILE] = to_pem(intermediates)
    for number, path in enumerate(credentials.crls, start=1):
        files[f"{site.CRL_FOLDER}/{number}-{path.name}"] = read(path)

    roles = [role for role, paths in credentials.officers.items() if paths]
    return site.create(
        folder,
        {"hospital": hospital, "signers": signers, **(extras or {})},
        files,
        inspect=lambda draft: InputError.raise_if_any(key_problems(draft, roles, ask)),
    )


def _seal_certificates(credentials: Credentials, ask: keys.Unlock) -> list[Certificate]:
    found = load_certificates(credentials.seal_certificate) if credentials.seal_certificate else []
    if not keys.is_token(credentials.seal_key):
        passphrase = keys.passphrase_for("seal", credentials.seal_passphrase_file, ask)
        found += keys.load_key_file(Path(credentials.seal_key), passphrase)[1]
    if not found:
        raise InputError("The seal's key comes with no certificate.", "Name it with --seal-cert.")
    return found


def _own_and_issuers(found: list[Certificate], whose: str) -> tuple[Certificate, list[Certificate]]:
    own = [certificate for certificate in found if not is_authority(certificate)]
    if not own:
        raise InputError(
            f"The certificate of {whose} is an authority's own, or self-signed as one.",
            "Have the hospital's CA issue a certificate for signing documents.",
        )
    return own[0], list(filter(is_authority, found))
