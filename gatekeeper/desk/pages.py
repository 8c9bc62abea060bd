"""The desk's pages, filled from the report's own templates, words and plots."""

import re

from flask import g, request
from markupsafe import Markup

from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.record import Record
from gatekeeper.desk import guard
from gatekeeper.desk.case import Case
from gatekeeper.release.status import summary
from gatekeeper.report import pages

# With these, a recipient's name could reverse the text around it.
_DIRECTION_MARKS = re.compile("[\u202a-\u202e\u2066-\u2069]")


def page(name: str, **values: object) -> str:
    """Return a whole page in the visitor's language. A stranger's shows nothing of the site."""
    site = g.get("site")
    own_path = request.path if request.endpoint and site else "/"
    text = _fill(
        name,
        language=g.language,
        hospital=site and site.hospital,
        trial=site and site.trial,
        token=site and g.session.form_token,
        summary=summary,
        by_certificate=not g.guard.secret,
        here=g.get("here") or request.script_root + own_path,
        limits={
            "tries": guard.MOST_WRONG_TRIES,
            "lockout": guard.LOCKOUT_SECONDS // 60,
            "idle": guard.IDLE_SECONDS // 60,
            "upload": guard.MOST_UPLOAD_BYTES // 2**20,
        },
        **values,
    )
    return _DIRECTION_MARKS.sub(lambda mark: f"[U+{ord(mark[0]):04X}]", text)


def evidence(record: Record, previous: tuple[Case, Record] | None) -> Markup:
    """Return what an officer must know of a sealed record, beside the one that it builds on."""
    return Markup(_fill("evidence", previous=previous, logo=None, **pages.about(record)))


def status_of(problem: GatekeeperError) -> int:
    if isinstance(problem, guard.Refusal):
        return problem.status
    return 500 if problem.exit_code == 1 else 409


def _fill(name: str, **values: object) -> str:
    environment = pages.environment(g.language, on_paper=False)
    # The root that the visitor asked for, so that a stranger's page cannot give the real one away.
    template = environment.get_template(f"desk/{name}.html")
    return template.render(root=request.script_root, **values)
