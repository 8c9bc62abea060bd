"""A made-up hospital for the tests: its CA, a time-stamp server, and quickly published runs."""

import asyncio
import os
import signal
import socket
import ssl
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from email.policy import SMTP
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from ipaddress import ip_address
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from asn1crypto import keys, tsp
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as ser
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import pkcs12
from pyhanko.pdf_utils import embed, generic
from pyhanko.pdf_utils.writer import PageObject, PdfFileWriter
from pyhanko.sign.signers import SimpleSigner
from pyhanko.sign.timestamps import DummyTimeStamper
from pyhanko_certvalidator.registry import SimpleCertificateStore

from gatekeeper.cohort.source_rows import SourceRows
from gatekeeper.core.policy import Caps
from gatekeeper.formats.reading.labels import patient_key
from gatekeeper.release.publish import publish, recognise
from gatekeeper.signing.certificates import to_pem
from gatekeeper.signing.chain import to_asn1
from gatekeeper.site.enrolment import Credentials, create_site
from tests.records import FILE, make_record, shipped_policy

PATIENTS = tuple(map(patient_key, ("P-1001", "P-1002", "P-1003")))
_LISTS = count()
_RANKING = make_record().ranking


def days(number):
    return datetime.now(UTC) + timedelta(days=number)


@dataclass
class Party:
    certificate: x509.Certificate
    key: object
    stem: Path
    clock: "Party | None" = None  # the last time-stamp server that it certified

    @property
    def pem(self):
        return self._saved(".pem", to_pem([self.certificate]))

    def key_file(self, passphrase=None):
        content = self.key.private_bytes(
            ser.Encoding.PEM, ser.PrivateFormat.PKCS8, _locked(passphrase)
        )
        return str(self._saved(".locked" if passphrase else ".key", content))

    def p12(self, passphrase, *issuers):
        chain = [issuer.certificate for issuer in issuers]
        content = pkcs12.serialize_key_and_certificates(
            b"key", self.key, self.certificate, chain, _locked(passphrase)
        )
        return str(self._saved(".p12", content))

    def der_key(self):
        return self.key.private_bytes(ser.Encoding.DER, ser.PrivateFormat.PKCS8, _locked(None))

    def signer(self):
        key = keys.PrivateKeyInfo.load(self.der_key())
        return SimpleSigner(to_asn1(self.certificate), key, SimpleCertificateStore())

    def tls_server(self):
        server = self.issue("Server", usage="SERVER_AUTH")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(server.pem, server.key_file())
        return context

    def issue(self, name, **options):
        return certify(self.stem.parent, name, self, **options)

    def revoke(
        self,
        *parties,
        on=-1,
        reason=x509.ReasonFlags.superseded,
        next_update=7,
        scope=None,
        issued=-30,
    ):
        builder = x509.CertificateRevocationListBuilder(
            self.certificate.subject, days(issued), days(next_update)
        )
        for party in parties:
            entry = x509.RevokedCertificateBuilder(party.certificate.serial_number, days(on))
            if reason:
                entry = entry.add_extension(x509.CRLReason(reason), critical=False)
            builder = builder.add_revoked_certificate(entry.build())
        if scope:
            builder = builder.add_extension(scope, critical=True)
        crl = builder.sign(self.key, hashes.SHA256())
        return self._saved(f".{next(_LISTS)}.crl", crl.public_bytes(ser.Encoding.DER))

    def _saved(self, suffix, content):
        path = self.stem.with_suffix(suffix)
        path.write_bytes(content)
        return path


def _locked(passphrase):
    return ser.BestAvailableEncryption(passphrase.encode()) if passphrase else ser.NoEncryption()


@cache
def rsa_key(bits=2048, owner=None):
    return rsa.generate_private_key(65537, bits)


def certify(folder, name, issuer=None, *, ca=False, key=None, until=400, unit=None, usage=None):
    key = key or ec.generate_private_key(ec.SECP256R1())
    units = [x509.NameAttribute(x509.NameOID.ORGANIZATIONAL_UNIT_NAME, unit)] if unit else []
    subject = x509.Name([*units, x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        days(-400),
        days(until),
    ).add_extension(x509.BasicConstraints(ca, None), critical=True)
    if usage:
        purposes = x509.ExtendedKeyUsage([getattr(x509.ExtendedKeyUsageOID, usage)])
        builder = builder.add_extension(purposes, critical=True)
    if usage == "SERVER_AUTH":
        names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
        builder = builder.add_extension(names, critical=False)
    certificate = builder.sign(issuer.key if issuer else key, hashes.SHA256())
    return Party(certificate, key, folder / name)


class Hospital:
    """A root, and a seal, an officer and a controller whom it certified."""

    def __init__(self, folder):
        self.folder = folder
        self.ca = certify(folder, "Root", ca=True, until=4000)
        self.seal, self.dpo, self.controller = map(self.ca.issue, ("Seal", "Officer", "Director"))

    def site(self, timestamp_url=None, **changed):
        credentials = {
            "authorities": [self.ca.pem],
            "seal_key": self.seal.key_file(),
            "seal_certificate": self.seal.pem,
            "officers": {"dpo": [self.dpo.pem], "controller": [self.controller.pem]},
        }
        return create_site(
            self.folder / "site",
            "Klinikum Süd",
            Credentials(**credentials | changed),
            extras={"timestamp_url": timestamp_url},
        )


def time_stamper(ca, at=None, until=400):
    party = ca.clock = ca.issue("Clock", key=rsa_key(), usage="TIME_STAMPING", until=until)
    key = keys.PrivateKeyInfo.load(party.der_key())
    return DummyTimeStamper(to_asn1(party.certificate), key, fixed_dt=at)


@contextmanager
def clock_at(moment):
    """Move the clock by which certificates and revocation lists are judged."""
    clock = mock.Mock(now=lambda _: moment)
    with (
        mock.patch("gatekeeper.signing.chain.datetime", clock),
        mock.patch("gatekeeper.release.verify.datetime", clock),
    ):
        yield


@contextmanager
def time_stamp_server(ca, at=None, until=400, tls=None, answer=None):
    """An RFC 3161 server on loopback. Yields its URL. `tls` is the CA of its web server."""
    clock = time_stamper(ca, at, until)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = tsp.TimeStampReq.load(self.rfile.read(int(self.headers["Content-Length"])))
            reply = answer or asyncio.run(clock.async_request_tsa_response(request)).dump()
            self.send_response(200)
            self.send_header("Content-Type", "application/timestamp-reply")
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.tls_server().wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextmanager
def mail_server(tls=None, password=None):
    """An SMTP server on loopback. Yields its port, and each mail's addresses and message."""
    received = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            if password and not session.authenticated:
                return "530 Log in first"
            received.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=SMTP)))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(
        Handler(),
        "127.0.0.1",
        port,
        server_hostname="localhost",
        tls_context=tls and tls.tls_server(),
        authenticator=lambda *given: AuthResult(success=given[-1].password.decode() == password),
    )
    server.start()
    try:
        yield port, received
    finally:
        server.stop()


def stand_in(record, branding=None):
    """One empty page with the record attached, in a hundredth of the real report's time."""
    return blank_page({"record.json": record.model_dump_json().encode()})


def blank_page(attachments):
    writer = PdfFileWriter(stream_xrefs=False)
    page = writer.add_object(generic.StreamObject(stream_data=b""))
    writer.insert_page(PageObject(page, (0, 0, 595, 842)))
    for name, content in attachments.items():
        attached = embed.EmbeddedFileObject.from_file_data(writer, content)
        embed.embed_file(writer, embed.FileSpec(name, name, attached))
    output = BytesIO()
    writer.write(output)
    return output.getvalue()


@cache
def policy(*signoff, **caps):
    changed = {"signoff": signoff, "caps": Caps(**caps)}
    return shipped_policy("controlled-research").model_copy(update=changed)


def known_by_id(ids):
    """Patients of whom the ledger can know nothing but their ids."""
    return SourceRows(pd.DataFrame({"id": ids, "y": 0.0}), np.array(ids, object), "id", ("y",))


def history(site, ids=PATIENTS):
    return recognise(site, known_by_id(ids)).history()


def published(site, name="run", record=None, patients=PATIENTS, *, real=False, **overrides):
    """Publish a made-up run beside the site, and return its folder."""
    run = site.folder.parent / name
    (run / "work").mkdir(parents=True, exist_ok=True)
    file = run / "work" / "synthetic.csv"
    file.write_bytes(FILE)
    if record is None:
        # Ranking anew for every record would take longer than signing it.
        with mock.patch("tests.records.by_first_component", return_value=_RANKING):
            record = make_record(**{"run_id": name, "trial": site.trial} | overrides)
    for other in record.data_files[1:]:
        file.with_name(other.name).write_bytes(FILE)
    patients = recognise(site, known_by_id(patients))
    if real:
        publish(run, record, file, site, patients, f"inputs of {name}")
    else:
        with mock.patch("gatekeeper.report.pdf.render", stand_in):
            publish(run, record, file, site, patients, f"inputs of {name}")
    return run


def start(action):
    """Run `action` in a child process. Returns a function that waits for its exit status."""
    child = os.fork()
    if child == 0:
        status = 1
        try:
            action()
            status = 0
        finally:
            os._exit(status)
    return lambda: os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def interrupted(action, step, fault):
    """Whether `action` was stopped at its `step`-th flush to disk, by a kill or a full disk."""
    calls = count()

    def flush(_descriptor):
        if next(calls) == step:
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(28, "No space left on device")

    def child():
        with mock.patch("os.fsync", flush):
            action()

    return start(child)() != 0
