"""What an officer can see and do. Each job is one call of the function behind its command."""

import getpass
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from io import BytesIO
from pathlib import Path
from typing import IO, Any, cast

from flask import Blueprint, g, redirect, request, send_file, url_for
from flask.typing import ResponseReturnValue

from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.policy import SignoffRole
from gatekeeper.desk.case import Case
from gatekeeper.desk.guard import Refusal
from gatekeeper.desk.inbox import lists
from gatekeeper.desk.pages import evidence, page, status_of
from gatekeeper.release import signoff
from gatekeeper.release import withdraw as withdrawal
from gatekeeper.release.verify import REPORT, has_expired
from gatekeeper.signing import keys
from gatekeeper.signing.certificates import fingerprint, name_of

ROWS_SHOWN, ROWS_A_PAGE = 15, 100  # of each list in the inbox, and of a list by itself
# The errors by which each job finds that it has just been done.
_SECOND_CLICK = {
    "approve": ("already_signed", "released"),
    "upload": ("already_signed", "released"),
    "reject": ("rejected",),
}
routes = Blueprint("desk", __name__)


@routes.get("/")
def inbox() -> str:
    return page("inbox", lists=lists(g.site), most=ROWS_SHOWN, only=None, start=0)


@routes.get("/all/<any(waiting, expiring, deferred, refused, released, ended):only>")
def whole_list(only: str) -> str:
    start = max(request.args.get("start", 0, type=int), 0)
    return page("inbox", lists=lists(g.site), most=ROWS_A_PAGE, only=only, start=start)


@routes.get("/runs/<run_id>")
def run(run_id: str, failure: GatekeeperError | None = None) -> ResponseReturnValue:
    g.here, case = url_for(".run", run_id=run_id), Case.find(g.site, run_id)
    shown: dict[str, Any] = {"dossier": None, "roles": [], "warnings": [], "obstacle": None}
    try:
        dossier = case.dossier()
        shown |= {
            "dossier": dossier,
            "expired": has_expired(dossier.record),
            "evidence": evidence(dossier.record, case.previous()),
            "roles": case.open_roles(dossier),
        }
        if shown["roles"]:
            shown["warnings"] = signoff.review(case.folder, g.site, shown["roles"][0]).warnings
    except GatekeeperError as error:
        shown["obstacle"] = error
    text = page(
        "run",
        case=case,
        officers=list(_officers()),
        failure=failure,
        done=request.args.get("done"),
        typed={request.path.rpartition("/")[2]: request.form.get("reason", "")},
        **shown,
    )
    return text, status_of(failure) if failure else 200


def _job(action: Callable[[Case], None]) -> Callable[[str], ResponseReturnValue]:
    """Route a form on a run's page. On failure that page comes back, with what was typed."""

    @routes.post(f"/runs/<run_id>/{action.__name__}")
    @wraps(action)
    def view(run_id: str) -> ResponseReturnValue:
        try:
            action(Case.find(g.site, run_id))
        except GatekeeperError as error:
            if error.code in _SECOND_CLICK.get(action.__name__, ()):
                return redirect(url_for(".run", run_id=run_id, done="before"), 303)
            return run(run_id, error)
        return redirect(url_for(".run", run_id=run_id, done=action.__name__), 303)

    return view


@_job
def approve(case: Case) -> None:
    with _own_key() as (role, key, unlock):
        signoff.approve(case.folder, g.site, role, key=key, unlock=unlock, seen=_seen(case))


@_job
def upload(case: Case) -> None:
    role = cast(SignoffRole, request.form.get("role"))
    if role not in [holder.role for holder in g.officers]:
        raise Refusal("officer")
    files = [file for file in request.files.getlist("signed") if file.filename]
    if not files:
        raise Refusal("no_files", 400)
    reports = {f"File {n} ({file.filename})": file.read() for n, file in enumerate(files, 1)}
    with g.guard.signing():
        try:
            signoff.approve_signed(case.folder, g.site, role, reports, seen=_seen(case))
        except GatekeeperError as error:
            error.code = error.code or "not_taken"
            raise


@_job
def reject(case: Case) -> None:
    reason, officer, run_id = _reason(), _chosen(), case.run.run_id
    if officer.key:
        with _own_key() as (role, key, unlock):
            signoff.reject(case.folder, g.site, role, reason, key=key, unlock=unlock, run_id=run_id)
    else:  # only a client certificate proves who it is
        who = {"account": getpass.getuser()} if g.guard.secret else {"name": officer.name}
        signoff.reject_unsigned(case.folder, g.site, officer.role, reason, who, run_id)


@_job
def withdraw(case: Case) -> None:
    reason = _reason()
    with _own_key() as (role, key, unlock):
        officer = withdrawal.officer(g.site, role, key, unlock)
        withdrawal.withdraw(g.site, case.run.run_id, reason, officer)


@routes.get("/runs/<run_id>/dossier.pdf")
def dossier(run_id: str) -> ResponseReturnValue:
    case = Case.find(g.site, run_id)
    signed = case.dossier()
    pdf = (case.dossier_folder / REPORT).read_bytes() if signed.covered else signed.pdf
    return _download(BytesIO(pdf), f"{run_id}-dossier.pdf")


@routes.get("/runs/<run_id>/report.pdf")
def report(run_id: str) -> ResponseReturnValue:
    return _download(BytesIO(Case.find(g.site, run_id).shareable_report()), f"{run_id}-report.pdf")


@routes.get("/runs/<run_id>/release.zip")
def archive(run_id: str) -> ResponseReturnValue:
    return _download(Case.find(g.site, run_id).archive(), f"{run_id}-release.zip")


@routes.get("/runs/<run_id>/notice.pdf")
def notice(run_id: str) -> ResponseReturnValue:
    if Case.find(g.site, run_id).run.status != "withdrawn":
        raise Refusal("not_found", 404)
    with g.guard.signing():
        notices = {run.run_id: pdf for run, pdf in withdrawal.notices(g.site, run_id)}
    return _download(BytesIO(notices[run_id]), f"{run_id}-notice.pdf")


@routes.route("/patient", methods=["GET", "POST"])
def patient() -> str:
    """Look a patient up. The id travels in the form alone, and is not shown again."""
    asked = request.method == "POST"
    return page("patient", found=withdrawal.look_up(g.site, request.form["id"]) if asked else None)


@routes.post("/leave")
def leave() -> str:
    g.guard.end(g.pop("session"))
    del g.site
    return page("left")


@dataclass(frozen=True)
class _Officer:
    value: str  # what a form sends for them
    name: str
    role: SignoffRole
    key: str | None  # the path or URI of the one that the site holds for them


def _officers() -> Iterator[_Officer]:
    """Yield those whom the visitor may sign as."""
    for holder in g.officers:
        certificate, key = g.site.certificate(holder), holder.key
        if key and not keys.is_token(key):
            key = str(g.site.folder / key)
        value = f"{holder.role}-{fingerprint(certificate)[:16]}"
        yield _Officer(value, name_of(certificate), holder.role, key)


def _chosen() -> _Officer:
    chosen = next((o for o in _officers() if o.value == request.form.get("officer")), None)
    if chosen is None:
        raise Refusal("officer")
    return chosen


@contextmanager
def _own_key() -> Iterator[tuple[SignoffRole, str, str]]:
    """Yield the chosen officer's role, key and typed passphrase, and count a wrong one."""
    chosen = _chosen()
    if not (key := chosen.key):
        raise Refusal("officer")
    # Without client certificates, nothing but the passphrase says who is at the desk.
    if g.guard.secret and not g.site.trial and not keys.is_token(key) and _opens_freely(Path(key)):
        raise Refusal("unprotected")
    with g.guard.signing(key):
        yield chosen.role, key, request.form.get("passphrase", "")


def _opens_freely(key: Path) -> bool:
    try:
        keys.load_key_file(key, lambda: "")
    except GatekeeperError:
        return False
    return True


def _seen(case: Case) -> str:
    """Return the digest of the dossier that was on screen, if it is still this run's."""
    seen = request.form.get("seen", "")
    if seen != case.dossier().sealed_sha256:
        raise Refusal("stale", 409)
    return seen


def _reason() -> str:
    reason = request.form.get("reason", "").replace("\r\n", "\n").strip()
    if not reason:
        raise Refusal("reason", 400)
    return reason


def _download(content: IO[bytes], name: str) -> ResponseReturnValue:
    return send_file(content, as_attachment=True, download_name=name)
