"""The bytes of a PDF that no signature covers: the envelope of the last signature itself.

Validators pass over its padding and several of its fields. Of our own signatures we accept only the
one spelling that signing produces, so that a changed byte is noticed there too. Other software has
other spellings, so its envelope need only be followed by nothing but padding.
"""

import re

from asn1crypto import cms, parser
from pyhanko.sign.validation.pdf_embedded import EmbeddedPdfSignature

from gatekeeper.signing.certificates import fingerprint
from gatekeeper.signing.chain import from_asn1
from gatekeeper.signing.fields import Roster

APPLICATION = "gatekeeper"
_REASONS_OF_VERSION_1 = re.compile(
    r"Sealed by gatekeeper|Approved as \w+|Rejected as \w+: .*", re.S
)
_MECHANISMS = {"rsa": "sha256_rsa", "ec": "sha256_ecdsa"}


def is_ours(signature: EmbeddedPdfSignature, roster: Roster) -> bool:
    """Whether gatekeeper made it, by what the signature itself covers."""
    signed = signature.sig_object
    if "/Prop_Build" in signed:
        build = signed["/Prop_Build"]
        return "/App" in build and build["/App"].get("/Name") == f"/{APPLICATION}"
    reason = str(signed.get("/Reason", ""))
    return roster.version == 1 and bool(_REASONS_OF_VERSION_1.fullmatch(reason))


def is_untouched(signature: EmbeddedPdfSignature, pdf: bytes, roster: Roster) -> bool:
    _, start, end, _ = signature.byte_range
    if is_ours(signature, roster):
        carried = {fingerprint(from_asn1(other)) for other in signature.other_embedded_certs}
        padded = _our_spelling(signature).hex().upper().ljust(end - start - 2, "0")
        return carried <= set(roster.intermediates) and pdf[start:end] == f"<{padded}>".encode()
    content = bytes(signature.pkcs7_content)
    return not any(content[parser.peek(content) :])


def _our_spelling(signature: EmbeddedPdfSignature) -> bytes:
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
    return bytes(cms.ContentInfo({"content_type": "signed_data", "content": content}).dump())


def time_stamp_token(signature: EmbeddedPdfSignature) -> cms.ContentInfo | None:
    for attribute in signature.signer_info["unsigned_attrs"]:
        if attribute["type"].native == "signature_time_stamp_token":
            return attribute["values"][0]
    return None
