"""PAdES signatures: the site's seal, then each officer's."""

import asyncio
from collections.abc import Sequence
from io import BytesIO
from typing import Protocol

from cryptography.x509 import Certificate
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.sign.fields import MDPPerm, SigSeedSubFilter
from pyhanko.sign.signers import PdfSignatureMetadata, PdfSigner, Signer
from pyhanko.sign.timestamps import HTTPTimeStamper, TimestampRequestError

from gatekeeper.core.errors import InputError
from gatekeeper.core.policy import SignoffRole
from gatekeeper.signing.certificates import fingerprint
from gatekeeper.signing.chain import to_asn1
from gatekeeper.signing.roster import REJECTION_SUFFIX, SEAL_FIELD, Roster

_STAMP_SECONDS = 10


class Site(Protocol):
    @property
    def timestamp_url(self) -> str | None: ...
    def certificates(self, role: SignoffRole) -> list[Certificate]: ...
    def intermediates(self) -> list[Certificate]: ...


def seal(pdf: bytes, site: Site, signer: Signer, roles: Sequence[SignoffRole]) -> bytes:
    """Certify the document, leaving room only for the signatures of the site's officers."""
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    Roster(
        roles={role: tuple(map(fingerprint, site.certificates(role))) for role in roles},
        intermediates=tuple(map(fingerprint, site.intermediates())),
    ).write(writer.root)
    writer.update_root()
    return _sign(writer, site, signer, SEAL_FIELD, "Sealed by gatekeeper")


def approve(pdf: bytes, site: Site, signer: Signer, role: SignoffRole) -> bytes:
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    return _sign(writer, site, signer, role, f"Approved as {role}")


def reject(pdf: bytes, site: Site, signer: Signer, role: SignoffRole, reason: str) -> bytes:
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    return _sign(writer, site, signer, role + REJECTION_SUFFIX, f"Rejected as {role}: {reason}")


def time_stamper(site: Site) -> HTTPTimeStamper | None:
    return HTTPTimeStamper(url, timeout=_STAMP_SECONDS) if (url := site.timestamp_url) else None


def no_time_stamp(site: Site) -> InputError:
    return InputError(
        f"The time-stamp server {site.timestamp_url} gave no time stamp.",
        "Check that it runs and can be reached, or remove timestamp_url from site.yaml.",
    )


def _sign(
    writer: IncrementalPdfFileWriter, site: Site, signer: Signer, field: str, reason: str
) -> bytes:
    known = Roster.read(writer.root).intermediates
    signer.cert_registry.register_multiple(
        to_asn1(link) for link in site.intermediates() if fingerprint(link) in known
    )
    metadata = PdfSignatureMetadata(
        field_name=field,
        reason=reason,
        md_algorithm="sha256",
        subfilter=SigSeedSubFilter.PADES,
        certify=field == SEAL_FIELD,
        docmdp_permissions=MDPPerm.FILL_FORMS,
    )
    signing = PdfSigner(metadata, signer, timestamper=time_stamper(site))
    output = BytesIO()
    try:
        asyncio.run(signing.async_sign_pdf(writer, output=output))
    except TimestampRequestError:
        raise no_time_stamp(site) from None
    return output.getvalue()
