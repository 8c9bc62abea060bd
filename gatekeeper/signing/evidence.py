"""The certificates and revocation lists that a report carries, for the day when nobody has them.

They lie in the PDF's document security store. None is believed for being there: each must still
lead to the trust file.
"""

from collections.abc import Iterable, Iterator

from asn1crypto.crl import CertificateList
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import Certificate
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.validation import DocumentSecurityStore

from gatekeeper.signing import chain, envelope, stamps
from gatekeeper.signing.certificates import Trust


def embed(
    writer: IncrementalPdfFileWriter, trust: Trust, intermediates: Iterable[Certificate]
) -> None:
    needed = [*trust.authorities, *intermediates, *_carried(writer.prev)]
    DocumentSecurityStore.supply_dss_in_writer(
        writer,
        None,
        certs=[chain.to_asn1(certificate) for certificate in needed],
        crls=[CertificateList.load(crl.public_bytes(Encoding.DER)) for crl in trust.revocations],
    )


def certificates(reader: PdfFileReader) -> list[Certificate]:
    stored = map(x509.load_der_x509_certificate, stored_items(reader, "/Certs"))
    return list(dict.fromkeys([*_carried(reader), *stored]))


def revocations(reader: PdfFileReader) -> list[x509.CertificateRevocationList]:
    return [x509.load_der_x509_crl(content) for content in stored_items(reader, "/CRLs")]


def stored_items(reader: PdfFileReader, kind: str) -> list[bytes]:
    """From every revision, so that a later one cannot take a revocation back."""
    roots = (reader.get_historical_resolver(n).root for n in range(reader.total_revisions))
    stores = (root["/DSS"] for root in roots if "/DSS" in root)
    found = (item.get_object().data for store in stores if kind in store for item in store[kind])
    return list(dict.fromkeys(found))


def _carried(reader: PdfFileReader) -> Iterator[Certificate]:
    for signature in reader.embedded_signatures:
        yield from stamps.certificates_in(signature.signed_data)
        if token := envelope.time_stamp_token(signature):
            yield from stamps.certificates_in(token["content"])
