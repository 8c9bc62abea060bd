"""Finds and opens the key that signs in a role, and says whose it is."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from pyhanko.sign.signers import Signer

from gatekeeper.core.errors import InputError
from gatekeeper.signing import chain, keys
from gatekeeper.signing.certificates import fingerprint, name_of
from gatekeeper.site.folder import Site
from gatekeeper.site.settings import Role

# A file's path, a PKCS#11 URI or a file's content. None for the one that site.yaml names.
Key = str | bytes | None


@contextmanager
def open_key(
    site: Site, role: Role, key: Key = None, unlock: keys.Unlock = None
) -> Iterator[Signer]:
    """Open the role's key, paired with the certificate that the site lists for it."""
    holders = site.holders(role)
    if not holders:
        raise InputError(
            f"The site lists no certificate for the role {role}.",
            "Add one under `signers` in site.yaml.",
        )
    passphrase_file = None
    if key is None:
        kept = [holder for holder in holders if holder.key]
        if len(kept) != 1 or not (named := kept[0].key):
            raise InputError(
                f"The site does not say which key signs as {role}.",
                "Set its `key` in site.yaml." if role == "seal" else "Name yours with --key.",
            )
        key = named if keys.is_token(named) else str(site.folder / named)
        if kept[0].passphrase_file:
            passphrase_file = site.folder / kept[0].passphrase_file
    passphrase = keys.passphrase_for(role, passphrase_file, unlock)
    listed = site.certificates(role)
    with (
        keys.open_token(key, passphrase, listed)
        if isinstance(key, str) and keys.is_token(key)
        else nullcontext(
            keys.open_file(Path(key) if isinstance(key, str) else key, passphrase, listed)
        )
    ) as signer:
        if signer is None:
            raise InputError(
                f"This key belongs to no certificate that the site lists for the role {role}.",
                "Use the right key, or name the role that this one holds.",
            )
        yield signer


def identify(site: Site, signer: Signer, role: Role) -> dict[str, str]:
    """Return the officer as the ledger names them, if their certificate stands today."""
    assert signer.signing_cert is not None
    certificate = chain.from_asn1(signer.signing_cert)
    if fault := chain.fault(certificate, site.intermediates(), site.trust()):
        raise InputError(
            f"The certificate of {name_of(certificate)} ({role}) {fault}.",
            "Someone else whom the site lists for this role has to sign.",
            code="certificate",
        )
    return {"role": role, "name": name_of(certificate), "fingerprint": fingerprint(certificate)}
