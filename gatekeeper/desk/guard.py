"""Who may use the desk, and which of their requests count.

Without TLS, the secret in the printed address opens a session. With TLS, only the certificate of a
listed officer does, and it is judged anew for every request. Sessions live in memory alone.
"""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock
from time import monotonic

from cryptography import x509
from flask import Request

from gatekeeper.core.errors import GatekeeperError
from gatekeeper.signing import chain
from gatekeeper.site.folder import Site
from gatekeeper.site.settings import Holder

IDLE_SECONDS = 30 * 60
LONGEST_SESSION_SECONDS = 8 * 3600
MOST_WRONG_TRIES, LOCKOUT_SECONDS = 5, 15 * 60
MOST_UPLOAD_BYTES = 32 * 2**20
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, a browser posts with `Origin: null`
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Refusal(GatekeeperError):
    """A request that the desk turns down. `desk/problem.html` has the words for each code."""

    def __init__(self, code: str, status: int = 403) -> None:
        super().__init__(code, code=code)
        self.status = status


@dataclass
class Session:
    certificate: str | None  # the one that opened it
    token: str = field(default_factory=secrets.token_urlsafe)  # for the cookie
    form_token: str = field(default_factory=secrets.token_urlsafe)
    opened: float = field(default_factory=lambda: monotonic())
    seen: float = field(default_factory=lambda: monotonic())

    @property
    def expired(self) -> bool:
        now = monotonic()
        return now - self.seen > IDLE_SECONDS or now - self.opened > LONGEST_SESSION_SECONDS


class Guard:
    def __init__(self, hosts: Collection[str], port: int, tls: bool) -> None:
        self.scheme = "https" if tls else "http"
        self.secret = None if tls else secrets.token_urlsafe()
        # Browsers send a host's cookies to all its ports, where other users can listen. Without
        # TLS the pages and their cookie therefore lie under a path that nobody can guess.
        self.root = "" if tls else f"/{secrets.token_urlsafe(16)}"
        self.cookie = f"{'__Host-' if tls else ''}desk-{port}"
        self._hosts = {f"{host}:{port}" for host in hosts}
        if port == (443 if tls else 80):
            self._hosts |= set(hosts)
        self._sessions: dict[str, Session] = {}
        self._wrong_tries: dict[str, list[float]] = {}
        self._opening, self._signing = Lock(), Lock()

    def check_host(self, request: Request) -> None:
        """Refuse a foreign name that was made to resolve to this machine."""
        if request.headers.get("Host", "").lower() not in self._hosts:
            raise Refusal("host", 400)

    def officers(self, request: Request, site: Site) -> list[Holder]:
        """Return those in whose name the visitor may act: all officers, or the certificate's."""
        listed = [holder for holder in site.settings.signers if holder.role != "seal"]
        if self.secret:
            return listed
        if not (pem := request.environ.get("SSL_CLIENT_CERT")):
            raise Refusal("no_certificate")
        shown = x509.load_pem_x509_certificate(pem.encode())
        own = [holder for holder in listed if site.certificate(holder) == shown]
        if not own or chain.fault(shown, site.intermediates(), site.trust()):
            raise Refusal("no_certificate")
        return own

    def session(self, request: Request) -> Session:
        """Return the visitor's session, or open one. With TLS, call `officers` first."""
        certificate = request.environ.get("SSL_CLIENT_CERT")
        with self._opening:
            self._sessions = {t: s for t, s in self._sessions.items() if not s.expired}
            session = self._sessions.get(request.cookies.get(self.cookie, ""))
            if session is None or session.certificate != certificate:
                if request.method == "POST" and not self.secret:
                    raise Refusal("form")
                if self.secret and not _same(request.args.get("secret"), self.secret):
                    raise Refusal("session")
                session = Session(certificate)
                self._sessions[session.token] = session
        session.seen = monotonic()
        return session

    def end(self, session: Session) -> None:
        with self._opening:
            self._sessions.pop(session.token, None)

    def check_form(self, request: Request, session: Session) -> None:
        """Refuse a form that was not sent from one of this session's own pages."""
        own = f"{self.scheme}://{request.headers['Host']}"
        foreign = request.headers.get("Origin", own) != own
        if foreign or not _same(request.form.get("token"), session.form_token):
            raise Refusal("form")

    @contextmanager
    def signing(self, key: str | None = None) -> Iterator[None]:
        """Let one signature happen at a time, and count the wrong passphrases for a key.

        The count is by key and not by session, and no parallel guess can get ahead of it.
        """
        with self._signing:
            tries = self._wrong_tries.setdefault(key, []) if key else []
            tries[:] = [time for time in tries if monotonic() - time < LOCKOUT_SECONDS]
            if len(tries) >= MOST_WRONG_TRIES:
                raise Refusal("locked", 429)
            try:
                yield
            except GatekeeperError as error:
                if error.code != "passphrase" or key is None:
                    raise
                tries.append(monotonic())
                raise Refusal("wrong_passphrase") from None
            tries.clear()


def _same(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(), secret.encode())
