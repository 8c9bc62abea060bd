"""Private keys: a PEM or PKCS#12 file, or a PKCS#11 token named by an RFC 7512 URI."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, unquote_to_bytes

from asn1crypto.keys import PrivateKeyInfo
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509 import Certificate
from pyhanko.sign.signers import Signer, SimpleSigner
from pyhanko_certvalidator.registry import SimpleCertificateStore

from gatekeeper.core.errors import InputError
from gatekeeper.signing.certificates import is_pem, read
from gatekeeper.signing.chain import to_asn1

# The passphrase or PIN itself, a way to ask a person for it, or neither.
Unlock = str | Callable[[str], str] | None
Passphrase = Callable[[], str]  # called only for a key that is locked


def passphrase_for(role: str, file: Path | None, unlock: Unlock) -> Passphrase:
    """One that is given is the only one tried. A person is asked last."""
    variable = f"GATEKEEPER_{role.upper()}_PASSPHRASE"

    def fetch() -> str:
        if isinstance(unlock, str):
            return unlock
        if os.environ.get(variable):
            return os.environ[variable]
        if named := os.environ.get(f"{variable}_FILE") or file:
            return read(Path(named)).decode("utf-8-sig", "replace").rstrip("\r\n")
        if unlock:
            return unlock(f"Passphrase or PIN of the {role} key: ")
        raise InputError(
            f"The {role} key needs a passphrase or PIN.",
            f"Put it in {variable}, or in a file named by {variable}_FILE.",
        )

    return fetch


def is_token(location: str) -> bool:
    return location.startswith("pkcs11:")


def load_key_file(
    file: Path | bytes, passphrase: Passphrase
) -> tuple[PrivateKeyTypes, list[Certificate]]:
    """The key, and the certificates that a PKCS#12 file carries, its own first."""
    content, name = (file, "this file") if isinstance(file, bytes) else (read(file), file.name)

    def load(password: bytes | None) -> tuple[PrivateKeyTypes | None, list[Certificate]]:
        if is_pem(content):
            return serialization.load_pem_private_key(content, password), []
        key, own, others = pkcs12.load_key_and_certificates(content, password)
        return key, [own, *others] if own else []

    locked: type[Exception] = TypeError if is_pem(content) else ValueError
    try:
        try:
            key, carried = load(None)
        except locked:
            key, carried = load(passphrase().encode())
    except (TypeError, ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        raise InputError(
            f"No key can be read from {name}.",
            "Check the passphrase, and that it is an RSA or ECDSA key as PEM or PKCS#12.",
            code="passphrase",
        )
    return key, carried


def open_file(
    file: Path | bytes, passphrase: Passphrase, listed: Sequence[Certificate]
) -> Signer | None:
    key, _ = load_key_file(file, passphrase)
    own = [certificate for certificate in listed if certificate.public_key() == key.public_key()]
    if not own:
        return None
    encoded = key.private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    newest = max(own, key=lambda certificate: certificate.not_valid_after_utc)
    return SimpleSigner(to_asn1(newest), PrivateKeyInfo.load(encoded), SimpleCertificateStore())


@contextmanager
def open_token(
    uri: str, passphrase: Passphrase, listed: Sequence[Certificate]
) -> Iterator[Signer | None]:
    import pkcs11
    from pyhanko.sign.pkcs11 import PKCS11Signer

    parts = parse_token_uri(uri)
    label = unquote(parts["token"])
    name = unquote(parts.get("object", "")) or None
    key_id = unquote_to_bytes(parts.get("id", "")) or None
    try:
        token = pkcs11.lib(unquote(parts["module-path"])).get_token(token_label=label)
        with token.open(user_pin=passphrase()) as session:
            key = session.get_key(pkcs11.ObjectClass.PRIVATE_KEY, label=name, id=key_id)
            elliptic = key.key_type == pkcs11.KeyType.EC
            # Tokens differ in the error that they give when asked for another kind of signature.
            kind = ec.EllipticCurvePublicKey if elliptic else rsa.RSAPublicKey
            alike = [c for c in listed if isinstance(c.public_key(), kind)]
            signers = (
                PKCS11Signer(
                    session,
                    signing_cert=to_asn1(certificate),
                    key_label=name,
                    key_id=key_id,
                    # Most tokens offer ECDSA only over a digest made outside them.
                    use_raw_mechanism=elliptic,
                )
                for certificate in alike
            )
            yield next((s for s, c in zip(signers, alike, strict=True) if _signs_for(s, c)), None)
    except pkcs11.PinIncorrect:
        raise InputError(
            f"The token {label} refused the PIN.",
            "Take care: a few wrong tries lock a token.",
            code="passphrase",
        ) from None
    except pkcs11.PKCS11Error as error:
        raise InputError(
            f"The token {label} cannot sign: {str(error) or type(error).__name__}.",
            "Check that it is plugged in, and the URI's token, object and module-path.",
        ) from None


def parse_token_uri(uri: str) -> dict[str, str]:
    path, _, query = uri.removeprefix("pkcs11:").partition("?")
    pairs = (part.partition("=") for part in (*path.split(";"), *query.split("&")))
    parts = {name: value for name, _, value in pairs}
    if "pin-value" in parts:
        raise InputError(
            "The token's URI holds its PIN, where others could read it.",
            "Remove pin-value, and give the PIN in the environment, a file or at the prompt.",
        )
    if not {"token", "module-path"} <= parts.keys() or not {"object", "id"} & parts.keys():
        raise InputError(
            "The token's URI is incomplete.",
            "Write it as 'pkcs11:token=LABEL;object=KEY?module-path=/path/to/module.so'.",
        )
    return parts


def _signs_for(signer: Signer, certificate: Certificate) -> bool:
    """A token does not give its key away, so only a signature shows whose it is."""
    probe, public = b"gatekeeper key check", certificate.public_key()
    signature = asyncio.run(signer.async_sign_raw(probe, "sha256"))
    try:
        if isinstance(public, rsa.RSAPublicKey):
            public.verify(signature, probe, padding.PKCS1v15(), hashes.SHA256())
        elif isinstance(public, ec.EllipticCurvePublicKey):
            public.verify(signature, probe, ec.ECDSA(hashes.SHA256()))
        else:
            return False
    except InvalidSignature:
        return False
    return True
