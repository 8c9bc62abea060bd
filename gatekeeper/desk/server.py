"""Where the desk listens: on loopback, or anywhere with TLS and client certificates."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from threading import Thread

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter
from cryptography import x509
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from gatekeeper.core.errors import GatekeeperError, InputError
from gatekeeper.desk.app import create_app
from gatekeeper.desk.guard import MOST_UPLOAD_BYTES, Guard
from gatekeeper.desk.inbox import lists
from gatekeeper.signing.certificates import load_certificates, to_pem
from gatekeeper.site.folder import Site, open_site

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Tls:
    certificate: Path  # the server's, followed by its chain
    key: Path


@contextmanager
def serving(
    site_folder: Path, host: str = LOOPBACK, port: int = 0, tls: Tls | None = None
) -> Iterator[str]:
    """Serve the desk for the length of the block, and yield the address to open."""
    site = open_site(site_folder)
    try:
        address = ip_address(LOOPBACK if host == "localhost" else host)
    except ValueError:
        raise InputError(
            f"{host} is not an IP address.", "Give one of this machine's, or 0.0.0.0 for all."
        ) from None
    if not tls and not address.is_loopback:
        raise InputError(
            f"Other machines could reach the desk on {host}, so it needs TLS.",
            "Give --tls-certificate and --tls-key, or leave out --host.",
        )
    names = _names_in(tls.certificate) if tls else [_in_url(address), "localhost"]
    server = wsgi.Server((str(address), port), None, server_name="gatekeeper")
    server.max_request_header_size = 2**16
    # Up to this size the desk explains its limit. Beyond it, the server hangs up.
    server.max_request_body_size = 8 * MOST_UPLOAD_BYTES
    server.ssl_adapter = _adapter(tls, site) if tls else None
    try:
        server.prepare()
    except OSError:
        raise InputError(
            f"The desk cannot listen on port {port} of {host}.",
            "Name a free port with --port, and an address that this machine has.",
        ) from None
    port = server.socket.getsockname()[1]
    guard = Guard(names, port, tls=bool(tls))
    app = create_app(site.folder, guard)
    server.wsgi_app = DispatcherMiddleware(app, {guard.root: app})
    with suppress(GatekeeperError):  # the inbox will say what is wrong
        lists(site)  # only the first reading of a long ledger is slow
    thread = Thread(target=server.serve, daemon=True)
    thread.start()
    try:
        query = f"?secret={guard.secret}" if guard.secret else ""
        yield f"{guard.scheme}://{names[0]}:{port}{guard.root}/{query}"
    finally:
        server.stop()
        thread.join()


def _adapter(tls: Tls, site: Site) -> BuiltinSSLAdapter:
    try:
        # The empty passphrase keeps OpenSSL from prompting for one.
        adapter = BuiltinSSLAdapter(str(tls.certificate), str(tls.key), private_key_password="")
    except OSError:
        raise InputError(
            f"{tls.key} is not the readable key of {tls.certificate}.",
            "Give both as PEM, and the key without a passphrase.",
        ) from None
    authorities = to_pem([*site.trust().authorities, *site.intermediates()])
    adapter.context.load_verify_locations(cadata=authorities.decode())
    adapter.context.minimum_version = ssl.TLSVersion.TLSv1_2
    # Optional for the handshake only, so that a visitor without one gets a page that says why not.
    adapter.context.verify_mode = ssl.CERT_OPTIONAL
    return adapter


def _names_in(certificate: Path) -> list[str]:
    """Return the host names that the server's certificate is for. No other is answered."""
    names = [
        name.value.lower() if isinstance(name, x509.DNSName) else _in_url(name.value)
        for extension in load_certificates(certificate)[0].extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, x509.DNSName | x509.IPAddress) and "*" not in str(name.value)
    ]
    if not names:
        raise InputError(
            f"{certificate} names no host, or only a wildcard.",
            "Have it issued with the desk's own name as a subject alternative name.",
        )
    return names


def _in_url(address: object) -> str:
    return f"[{address}]" if ":" in str(address) else str(address)
