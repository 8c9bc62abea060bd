"""The bytes of a PDF that no signature covers: the envelope of the last signature itself.

Validators pass over its padding and several of its fields. We accept only the one spelling that
signing produces, so that a changed byte is noticed there too.
"""

from asn1crypto import cms
from pyhanko.sign.validation.pdf_embedded import EmbeddedPdfSignature

_MECHANISMS = {"rsa": "sha256_rsa", "ec": "sha256_ecdsa"}


def is_untouched(signature: EmbeddedPdfSignature, pdf: bytes) -> bool:
    certificate, info = signature.signer_cert, signature.signer_info
    identity = {"issuer": certificate.issuer, "serial_number": certificate.serial_number}
    signer = {
        "version": "v1",
        "sid": cms.SignerIdentifier({"issuer_and_serial_number": identity}),
        "digest_algorithm": {"algorithm": "sha256"},
        "signed_attrs": info["signed_attrs"],
        "signature_algorithm": {"algorithm": _MECHANISMS[certificate.public_key.algorithm]},
        "signature": info["signature"].native,
    }
    if token := time_stamp_token(signature):
        signer["unsigned_attrs"] = [{"type": "signature_time_stamp_token", "values": [token]}]
    others = signature.other_embedded_certs
    copies = len(signature.signed_data["certificates"]) - len(others)  # a token's comes twice
    content = {
        "version": "v1",
        "digest_algorithms": [{"algorithm": "sha256"}],
        "encap_content_info": {"content_type": "data"},
        "certificates": [certificate] * copies + others,
        "signer_infos": [signer],
    }
    expected = cms.ContentInfo({"content_type": "signed_data", "content": content}).dump()
    _, start, end, _ = signature.byte_range
    padded = expected.hex().upper().ljust(end - start - 2, "0")
    return pdf[start:end] == f"<{padded}>".encode()


def time_stamp_token(signature: EmbeddedPdfSignature) -> cms.ContentInfo | None:
    for attribute in signature.signer_info["unsigned_attrs"]:
        if attribute["type"].native == "signature_time_stamp_token":
            return attribute["values"][0]
    return None
