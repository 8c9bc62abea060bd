"""Tells people by mail that a run waits, was refused or has failed.

A mail is first written to the site's outbox, so a server that is down delays it and harms no run.
Nobody's text goes into a header. An error's text stays out of the body too: it may name columns.
"""

import hashlib
import os
import shlex
import smtplib
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path

from gatekeeper.core.errors import GatekeeperError, InputError, Problem
from gatekeeper.core.record import Record
from gatekeeper.files import lock, write_atomically
from gatekeeper.site.folder import Site, open_site
from gatekeeper.site.settings import Mail

_PASSWORD_VARIABLE = "GATEKEEPER_SMTP_PASSWORD"
_OUTBOX = "outbox"
_SECONDS = 15


def announce(
    site_folder: Path, request: Path, end: tuple[Path, Record] | GatekeeperError | None
) -> list[Problem]:
    """Write the mail about a run's folder and record, or its error, and send all that is unsent.

    Returns what went wrong, and raises nothing. A run is announced once, and a request's failure
    once a day.
    """
    try:
        site = open_site(site_folder)
    except GatekeeperError:
        return []  # the run has said so
    if site.settings.mail is None:
        return []
    outbox = site.folder / _OUTBOX
    try:
        outbox.mkdir(mode=0o700, exist_ok=True)
        with lock(outbox, 4 * _SECONDS):
            if isinstance(end, GatekeeperError):
                _failed(site, request.absolute(), end)
            elif end:
                _decided(site, request.absolute(), *end)
            return _send(site, site.settings.mail)
    except (OSError, UnicodeError, InputError) as error:  # smtplib's and ssl's are OSErrors
        # A UnicodeError would quote the password.
        why = (
            "a text cannot be encoded"
            if isinstance(error, UnicodeError)
            else str(error).rstrip(".")
        )
        return [
            Problem(
                cause=f"No mail could be sent through {site.settings.mail.host}: {why}.",
                fix=f"Check that server and `mail` in site.yaml. Mail waits in {outbox} for the "
                "next run.",
            )
        ]


def unsent(site: Site) -> list[Path]:
    return sorted((site.folder / _OUTBOX).glob("*.eml"))


def _decided(site: Site, request: Path, folder: Path, record: Record) -> None:
    folder, status = folder.absolute(), record.decision.status
    facts = [
        f"Request:   {request}",
        f"Recipient: {' '.join(record.terms.recipient.split())}",
        f"Policy:    {record.policy.name}",
        f"Dossier:   {folder / 'audit' / 'report.pdf'}",
    ]
    if status == "awaiting_signoff" and (folder / "pending").exists():
        approve = shlex.join(["gatekeeper", "approve", str(folder), "--site", str(site.folder)])
        key = "" if site.trial else " --key YOUR_KEY"
        lines = [
            f"A synthetic file has passed. It may be signed until {record.expires}.",
            "",
            *facts,
            "",
            "Read the dossier, and then approve or reject it at the desk or on the command line:",
            *(f"  {approve} --role {role}{key}" for role in record.policy.signoff),
        ]
        subject = f"Run {record.run_id} waits for sign-off"
        _write(site, record.run_id, record.policy.signoff, subject, lines)
    elif status == "refused":
        lines = ["No file may be released. The dossier says why, and what to try.", "", *facts]
        _write(site, record.run_id, ["requester"], f"Run {record.run_id} was refused", lines)


def _failed(site: Site, request: Path, error: GatekeeperError) -> None:
    bad_input = isinstance(error, InputError)
    lines = [
        f"A run stopped with exit code {error.exit_code}.",
        "",
        f"Request: {request}",
        "",
        "The command's output names the cause and the fix.",
    ]
    if bad_input:
        check = shlex.join(["gatekeeper", "check", str(request), "--site", str(site.folder)])
        lines += ["So does this, if the cause lies in the request or its data:", f"  {check}"]
    name = f"failed-{date.today()}-{hashlib.sha256(bytes(request)).hexdigest()[:12]}"
    _write(site, name, ["it", "requester"] if bad_input else ["it"], "A run has failed", lines)


def _write(site: Site, name: str, roles: Sequence[str], subject: str, lines: list[str]) -> None:
    mail, file = site.settings.mail, site.folder / _OUTBOX / f"{name}.eml"
    assert mail
    if file.exists() or file.with_suffix(".sent").exists():
        return
    addresses = (one for role in roles for one in getattr(mail.to, role) or mail.to.it)
    message = EmailMessage(policy.SMTP)
    message["From"], message["To"] = mail.sender, ", ".join(dict.fromkeys(addresses))
    message["Subject"] = f"[gatekeeper] {subject}"
    message["Date"] = formatdate()
    message["Message-ID"] = make_msgid(domain=mail.sender.partition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    message.set_content("\n".join([*lines, "", site.hospital]), cte="quoted-printable")
    write_atomically(file, message.as_bytes())


def _send(site: Site, mail: Mail) -> list[Problem]:
    """Send the outbox. A mail that the server turns down stays there, and holds up no other."""
    waiting, problems = unsent(site), []
    if not waiting:
        return []
    with _connected(site, mail) as server:
        for file in waiting:
            message = message_from_bytes(file.read_bytes(), policy=policy.SMTP)
            try:
                declined = ", ".join(server.send_message(message))
                file.rename(file.with_suffix(".sent"))
            except (smtplib.SMTPRecipientsRefused, smtplib.SMTPResponseException):
                declined = message["To"]
            if declined:
                cause = f"The mail server turned down {file.name} for {declined}."
                problems.append(Problem(cause=cause, fix="Check `mail` in site.yaml."))
    return problems


@contextmanager
def _connected(site: Site, mail: Mail) -> Iterator[smtplib.SMTP]:
    place = mail.host, mail.port, socket.gethostname()
    with (
        smtplib.SMTP_SSL(*place, timeout=_SECONDS, context=site.tls())
        if mail.security == "tls"
        else smtplib.SMTP(*place, timeout=_SECONDS)
    ) as server:
        if mail.security == "starttls":
            server.starttls(context=site.tls())
        if mail.user:
            file = site.folder / mail.password_file if mail.password_file else None
            stored = file.read_text("utf-8-sig").rstrip("\r\n") if file else ""
            server.login(mail.user, os.environ.get(_PASSWORD_VARIABLE) or stored)
        yield server
