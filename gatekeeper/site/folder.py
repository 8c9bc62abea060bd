"""The site folder: one hospital's settings, trust roots, seal key, secret and ledger."""

import errno
import secrets
import shutil
import ssl
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.x509 import Certificate

from gatekeeper.core.errors import InputError
from gatekeeper.files import write_atomically
from gatekeeper.signing import certificates
from gatekeeper.site import settings
from gatekeeper.site.settings import Holder, Role, Settings

TRUST_FILE = "trust/ca.pem"
CHAIN_FILE = "certificates/chain.pem"
CRL_FOLDER = "trust/crl"
_LEDGER_FILE = "ledger.sqlite"
_SECRET_FILE = "secret"
_SECRET_BYTES = 32


@dataclass(frozen=True)
class Site:
    folder: Path
    settings: Settings
    secret: bytes = field(repr=False)

    @property
    def hospital(self) -> str:
        return self.settings.hospital

    @property
    def trial(self) -> bool:
        return self.settings.trial

    @property
    def timestamp_url(self) -> str | None:
        return self.settings.timestamp_url

    @property
    def logo(self) -> Path | None:
        return self.folder / self.settings.logo if self.settings.logo else None

    @property
    def templates(self) -> Path | None:
        return self.folder / self.settings.templates if self.settings.templates else None

    @property
    def ledger_path(self) -> Path:
        return self.folder / _LEDGER_FILE

    @property
    def trust_path(self) -> Path:
        """The file that a recipient passes to `verify --trust`."""
        return self.folder / TRUST_FILE

    def trust(self) -> certificates.Trust:
        crls = sorted((self.folder / CRL_FOLDER).glob("[!.]*"))
        return certificates.load_trust(self.trust_path, crls)

    def tls(self) -> ssl.SSLContext:
        """Trust the system's authorities and the site's own, for the servers that it names."""
        context = ssl.create_default_context()
        own = [*certificates.load_trust(self.trust_path).authorities, *self.intermediates()]
        context.load_verify_locations(cadata=certificates.to_pem(own).decode())
        return context

    def holders(self, role: Role) -> list[Holder]:
        return [holder for holder in self.settings.signers if holder.role == role]

    def certificates(self, role: Role) -> list[Certificate]:
        return list(map(self.certificate, self.holders(role)))

    def certificate(self, holder: Holder) -> Certificate:
        return certificates.load_certificates(self.folder / holder.certificate)[0]

    def intermediates(self) -> list[Certificate]:
        path = self.folder / CHAIN_FILE
        return certificates.load_certificates(path) if path.exists() else []


def open_site(folder: Path) -> Site:
    folder = Path(folder).absolute()
    found = settings.load(folder)
    secret = certificates.read(folder / _SECRET_FILE)
    if len(secret) != _SECRET_BYTES:
        raise InputError(
            f"The site's secret, {folder / _SECRET_FILE}, is damaged.",
            "Restore it from a backup: the ledger cannot be read with any other.",
        )
    return Site(folder, found, secret)


def create(
    folder: Path,
    values: Mapping[str, object],
    files: Mapping[str, bytes],
    inspect: Callable[[Site], None] | None = None,
) -> Site:
    """Write a site. It appears whole, and only if `inspect` raises nothing."""
    folder = Path(folder).resolve()
    contents = {
        **files,
        settings.FILE_NAME: settings.dump(settings.parse(values, "The site's settings")),
        _SECRET_FILE: secrets.token_bytes(_SECRET_BYTES),
        # An empty file is a new ledger, so that a missing one can count as a loss.
        _LEDGER_FILE: b"",
    }
    try:
        refuse_existing(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent, prefix=f".{folder.name}."))
        try:
            (draft / CRL_FOLDER).mkdir(parents=True)
            for name, content in contents.items():
                (draft / name).parent.mkdir(exist_ok=True)
                write_atomically(draft / name, content)
                (draft / name).chmod(0o644 if name.endswith(".pem") else 0o600)
            if inspect:
                inspect(open_site(draft))
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        fix = "Name a new folder inside one that this account may write to."
        if error.errno == errno.ENOSPC:
            fix = "Free some space."
        raise InputError(f"The site {folder} cannot be made: {error.strerror}.", fix) from None
    return open_site(folder)


def refuse_existing(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} already exists and is not an empty folder.",
            f"A site is never overwritten. Name a new folder, or edit its {settings.FILE_NAME}.",
        )
