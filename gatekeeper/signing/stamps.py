"""RFC 3161 time stamps: on a signature's value, or on the whole document up to that point.

A stamped report also carries certificates and revocation lists, for the day when nobody has them,
in its document security store. None is believed for being there: each must lead to the trust file.
"""

import asyncio
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from asn1crypto import cms
from asn1crypto.crl import CertificateList
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import Certificate
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.validation import DocumentSecurityStore
from pyhanko.sign.validation.generic_cms import validate_tst_signed_data

from gatekeeper.signing import chain, envelope
from gatekeeper.signing.certificates import Trust

Digest = Callable[[str], bytes]  # of what was stamped, by the name of the algorithm


@dataclass(frozen=True)
class Stamp:
    time: datetime
    server: Certificate
    carried: Sequence[Certificate]  # those that may link it to an authority
    intact: bool  # it is signed by that server, and is about these very bytes
    trusted: bool  # and the trust file vouches for the server as it was at that time

    @property
    def proven_time(self) -> datetime | None:
        return self.time if self.trusted else None


def digest_of(message: bytes) -> Digest:
    return lambda algorithm: hashlib.new(algorithm, message).digest()


def _certificates_in(token: cms.SignedData) -> list[Certificate]:
    return [chain.from_asn1(c.chosen) for c in token["certificates"] if c.name == "certificate"]


def read_stamp(
    token: cms.SignedData,
    digest: Digest,
    trust: Trust,
    intermediates: Sequence[Certificate] = (),
    renewed: datetime | None = None,
) -> Stamp:
    """Judge a stamp. `renewed` is the time of a later trusted stamp over this one.

    A server's certificate may expire, or be retired, without undoing its stamps. After a revocation
    for another or no reason, only a later stamp shows that this one came first. pyHanko checks the
    server's extended key usage.
    """
    time = token["encap_content_info"]["content"].parsed["gen_time"].native
    carried = [*_certificates_in(token), *intermediates]
    status = asyncio.run(
        validate_tst_signed_data(token, chain.context(trust, time, carried), digest)
    )
    server = chain.from_asn1(status["signing_cert"])
    intact = bool(status["intact"] and status["valid"])
    trusted = (
        intact
        and status["trust_problem_indic"] is None
        and status["validation_path"] is not None
        and not chain.fault(server, carried, trust, renewed, own_stamp=time, any_purpose=True)
    )
    return Stamp(time, server, carried, intact, trusted)


def embed_evidence(
    writer: IncrementalPdfFileWriter, trust: Trust, intermediates: Iterable[Certificate]
) -> None:
    needed = [*trust.authorities, *intermediates, *_carried(writer.prev)]
    DocumentSecurityStore.supply_dss_in_writer(
        writer,
        None,
        certs=[chain.to_asn1(certificate) for certificate in needed],
        crls=[CertificateList.load(crl.public_bytes(Encoding.DER)) for crl in trust.revocations],
    )


def embedded_certificates(reader: PdfFileReader) -> list[Certificate]:
    stored = map(x509.load_der_x509_certificate, _stored_items(reader, "/Certs"))
    return list(dict.fromkeys([*_carried(reader), *stored]))


def embedded_revocations(reader: PdfFileReader) -> list[x509.CertificateRevocationList]:
    return [x509.load_der_x509_crl(content) for content in _stored_items(reader, "/CRLs")]


def _stored_items(reader: PdfFileReader, kind: str) -> list[bytes]:
    """From every revision, so that a later one cannot take a revocation back."""
    roots = (reader.get_historical_resolver(n).root for n in range(reader.total_revisions))
    stores = (root["/DSS"] for root in roots if "/DSS" in root)
    found = (item.get_object().data for store in stores if kind in store for item in store[kind])
    return list(dict.fromkeys(found))


def _carried(reader: PdfFileReader) -> Iterator[Certificate]:
    for signature in reader.embedded_signatures:
        yield from _certificates_in(signature.signed_data)
        if token := envelope.time_stamp_token(signature):
            yield from _certificates_in(token["content"])
