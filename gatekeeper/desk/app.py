"""The web application: every request passes the guard, and every error becomes a page."""

import sys
from functools import partial
from pathlib import Path

from flask import Flask, Response, g, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from gatekeeper.core.errors import explain
from gatekeeper.desk import views
from gatekeeper.desk.guard import HEADERS, MOST_UPLOAD_BYTES, Guard, Refusal
from gatekeeper.desk.pages import page, status_of
from gatekeeper.report.language import LOCALES
from gatekeeper.report.pages import TEMPLATES
from gatekeeper.site.folder import open_site

_HTTP_ERRORS = {404: "not_found", 405: "not_found", 413: "too_large"}


def create_app(site_folder: Path, guard: Guard) -> Flask:
    app = Flask(__name__, static_folder=TEMPLATES / "desk" / "static")
    app.config.update(MAX_CONTENT_LENGTH=MOST_UPLOAD_BYTES, MAX_FORM_PARTS=20)
    app.register_blueprint(views.routes)

    @app.before_request
    def admit() -> ResponseReturnValue | None:
        g.guard = guard
        wishes = (request.args.get("language"), request.cookies.get("language"))
        preferred = request.accept_languages.best_match(LOCALES, "en")
        g.language = next((wish for wish in wishes if wish in LOCALES), preferred)
        guard.check_host(request)
        if request.endpoint == "static":
            return None
        # Without TLS the session comes first: a stranger must not even make the desk read the site.
        session = guard.session(request) if guard.secret else None
        site = open_site(site_folder)  # anew, so that a changed list of officers counts at once
        g.officers = guard.officers(request, site)
        g.session, g.site = session or guard.session(request), site
        if request.method == "POST":
            guard.check_form(request, g.session)
        return redirect(f"{guard.root}/", 303) if "secret" in request.args else None

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        secure = guard.scheme == "https"
        set_cookie = partial(response.set_cookie, secure=secure, httponly=True)
        if "session" in g and request.cookies.get(guard.cookie) != g.session.token:
            # Under Strict, a link in a mail would replace a certificate's session, and void its
            # open forms.
            same_site = "Lax" if secure else "Strict"
            set_cookie(guard.cookie, g.session.token, path=f"{guard.root}/", samesite=same_site)
        if request.args.get("language") in LOCALES:
            set_cookie("language", g.language, 365 * 86400, samesite="Lax")
        return response

    @app.errorhandler(Exception)
    def in_plain_words(error: Exception) -> ResponseReturnValue:
        problem = explain(error)
        if isinstance(error, HTTPException):
            problem = Refusal(_HTTP_ERRORS.get(error.code or 0, "request"), error.code or 400)
        elif not isinstance(error, Refusal) and (problem is not error or "site" not in g):
            print(problem, file=sys.stderr, flush=True)  # never the request, or a traceback
            problem = problem if "site" in g else Refusal("site", 503)
        # A browser that is still sending shows a broken connection in place of the page.
        while request.environ["wsgi.input"].read(2**16):
            pass
        return page("error", problem=problem), status_of(problem)

    return app
