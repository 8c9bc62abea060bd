"""Finds and opens the key that signs in a role."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from pyhanko.sign.signers import Signer

from gatekeeper.core.errors import InputError
from gatekeeper.signing import keys
from gatekeeper.site.folder import Site
from gatekeeper.site.settings import Role


@contextmanager
def open_key(
    site: Site, role: Role, location: str | None = None, ask: keys.Ask | None = None
) -> Iterator[Signer]:
    """The role's key, paired with the certificate that the site lists for it."""
    holders = site.holders(role)
    if not holders:
        raise InputError(
            f"The site lists no certificate for the role {role}.",
            "Add one under `signers` in site.yaml.",
        )
    passphrase_file = None
    if location is None:
        kept = [holder for holder in holders if holder.key]
        if len(kept) != 1 or not (key := kept[0].key):
            raise InputError(
                f"The site does not say which key signs as {role}.",
                "Set its `key` in site.yaml." if role == "seal" else "Name yours with --key.",
            )
        location = key if keys.is_token(key) else str(site.folder / key)
        if kept[0].passphrase_file:
            passphrase_file = site.folder / kept[0].passphrase_file
    passphrase = keys.passphrase_for(role, passphrase_file, ask)
    listed = site.certificates(role)
    with (
        keys.open_token(location, passphrase, listed)
        if keys.is_token(location)
        else nullcontext(keys.open_file(Path(location), passphrase, listed))
    ) as signer:
        if signer is None:
            raise InputError(
                f"This key belongs to no certificate that the site lists for the role {role}.",
                "Use the right key, or name the role that this one holds.",
            )
        yield signer
