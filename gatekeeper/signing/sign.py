"""PAdES signatures: the site's seal, then each officer's.

Where the site names a time-stamp server, each is followed by what a verifier will need in years
to come, and by a time stamp over the whole document. That is PAdES B-LTA if the site has a
revocation list for every certificate.
"""

import asyncio
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Protocol

import aiohttp
from asn1crypto import cms, tsp
from cryptography.x509 import Certificate
from pyhanko.pdf_utils.content import PdfContent
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.layout import AxisAlignment, BoxConstraints, SimpleBoxLayoutRule
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.pdf_utils.writer import BasePdfFileWriter
from pyhanko.sign.fields import MDPPerm, SigSeedSubFilter
from pyhanko.sign.signers import PdfSignatureMetadata, PdfSigner, PdfTimeStamper, Signer
from pyhanko.sign.signers.constants import ESIC_EXTENSION_1
from pyhanko.sign.signers.pdf_byterange import BuildProps
from pyhanko.sign.timestamps import HTTPTimeStamper, TimeStamper
from pyhanko.stamp import StaticStampStyle

from gatekeeper.core.errors import InputError
from gatekeeper.core.policy import SignoffRole
from gatekeeper.signing import fields, stamps
from gatekeeper.signing.certificates import Trust, fingerprint
from gatekeeper.signing.chain import to_asn1
from gatekeeper.signing.envelope import APPLICATION
from gatekeeper.signing.fields import Roster

_STAMP_SECONDS = 10


class Site(Protocol):
    @property
    def timestamp_url(self) -> str | None: ...
    def certificates(self, role: SignoffRole) -> list[Certificate]: ...
    def intermediates(self) -> list[Certificate]: ...
    def trust(self) -> Trust: ...
    def tls(self) -> ssl.SSLContext: ...


def seal(pdf: bytes, site: Site, signer: Signer, roles: Sequence[SignoffRole]) -> bytes:
    """Certify the document, leaving room only for the signatures of the site's officers."""
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    Roster(
        version=3,
        roles={role: tuple(map(fingerprint, site.certificates(role))) for role in roles},
        intermediates=tuple(map(fingerprint, site.intermediates())),
    ).write(writer.root)
    writer.update_root()
    for role in sorted(set(roles) - fields.names(writer)):  # a hospital's page may have no place
        fields.add_field(writer, role)
    fields.add_seal_field(writer)
    return _sign(writer, site, signer, fields.SEAL_FIELD, "Sealed by gatekeeper")


def approve(
    pdf: bytes, site: Site, signer: Signer, role: SignoffRole, appearance: bytes | None = None
) -> bytes:
    """`appearance` is a PDF of one page, which is drawn into the role's place."""
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    return _sign(writer, site, signer, role, f"Approved as {role}", appearance)


def reject(pdf: bytes, site: Site, signer: Signer, role: SignoffRole, reason: str) -> bytes:
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    field = role + fields.REJECTION_SUFFIX
    return _sign(writer, site, signer, field, f"Rejected as {role}: {reason}")


def preserve(pdf: bytes, site: Site) -> bytes:
    """Embed the certificates and revocation lists behind every signature, and stamp the whole."""
    server = time_stamper(site)
    if server is None:
        return pdf
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    stamps.embed_evidence(writer, site.trust(), site.intermediates())
    stamper = PdfTimeStamper(server, f"{fields.STAMP_PREFIX}{writer.prev.total_revisions}")
    return asyncio.run(stamper.async_timestamp_pdf(writer, "sha256")).getvalue()


def time_stamper(site: Site) -> TimeStamper | None:
    return _Server(url, site.tls()) if (url := site.timestamp_url) else None


class _Server(TimeStamper):
    """pyHanko's client, trusting the hospital's own authorities, and with errors for people."""

    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        super().__init__()
        self.url, self.tls = url, tls

    async def async_request_tsa_response(self, req: tsp.TimeStampReq) -> tsp.TimeStampResp:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=self.tls)) as session:
            client = HTTPTimeStamper(self.url, timeout=_STAMP_SECONDS, session=session)
            return await client.async_request_tsa_response(req)

    async def async_timestamp(self, message_digest: bytes, md_algorithm: str) -> cms.ContentInfo:
        try:
            return await super().async_timestamp(message_digest, md_algorithm)
        # A rejection holds no token, which the parser takes for a damaged answer.
        except (OSError, ValueError, TypeError, AttributeError) as error:
            fix = "Check that it runs, can be reached and accepts SHA-256"
            if isinstance(error.__cause__, aiohttp.ClientSSLError):
                fix = "Its TLS certificate is not trusted. Append its CA's to trust/ca.pem"
            raise InputError(
                f"The time-stamp server {self.url} gave no time stamp.",
                f"{fix}, or remove timestamp_url from site.yaml.",
            ) from None


class _PdfASigner(PdfSigner):
    def register_extensions(self, pdf_out: BasePdfFileWriter, *, md_algorithm: str) -> None:
        # For an ECDSA key pyHanko would declare PDF 2.0, but PDF/A-3 is PDF 1.7. The PAdES
        # extension already provides for such keys.
        pdf_out.register_extension(ESIC_EXTENSION_1)


@dataclass
class _Page(PdfContent):
    """The first page of another PDF, with its embedded fonts."""

    pdf: bytes

    def __post_init__(self) -> None:
        super().__init__()

    def render(self) -> bytes:
        assert self.writer is not None
        page = self.writer.import_page_as_xobject(PdfFileReader(BytesIO(self.pdf)))
        _, _, width, height = page.get_object()["/BBox"]
        self.box = BoxConstraints(width=width, height=height)
        self.resources.xobject["/Approval"] = page
        return b"/Approval Do"


def _sign(
    writer: IncrementalPdfFileWriter,
    site: Site,
    signer: Signer,
    field: str,
    reason: str,
    appearance: bytes | None = None,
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
        certify=field == fields.SEAL_FIELD,
        docmdp_permissions=MDPPerm.FILL_FORMS,
        app_build_props=BuildProps(APPLICATION),
    )
    style = StaticStampStyle(
        border_width=0,
        background=_Page(appearance) if appearance else None,
        background_layout=SimpleBoxLayoutRule(AxisAlignment.ALIGN_MIN, AxisAlignment.ALIGN_MIN),
    )
    signing = _PdfASigner(metadata, signer, timestamper=time_stamper(site), stamp_style=style)
    signed = asyncio.run(signing.async_sign_pdf(writer)).getvalue()
    return preserve(signed, site)
