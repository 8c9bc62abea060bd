"""A site whose officers sign at the desk, and a plain HTTP client that visits it."""

import html
import http.client
import re
from dataclasses import dataclass
from http.cookies import SimpleCookie
from urllib.parse import urlencode, urlsplit

from gatekeeper.site import settings
from gatekeeper.site.folder import open_site

PASSPHRASE = "Grüße aus Süd 4711"


def with_keys(hospital, passphrase=PASSPHRASE):
    """A hospital's site that holds a key for its officer and for its controller."""
    site = hospital.site()
    signers = tuple(
        holder.model_copy(update={"key": getattr(hospital, holder.role).key_file(passphrase)})
        if holder.role != "seal"
        else holder
        for holder in site.settings.signers
    )
    changed = site.settings.model_copy(update={"signers": signers})
    (site.folder / settings.FILE_NAME).write_bytes(settings.dump(changed))
    return open_site(site.folder)


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    content: bytes

    @property
    def text(self):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.content.decode())).split())

    def form(self, job, role="dpo"):
        """What a browser would send of the form that posts to this job."""
        source = re.search(rf'(?s)action="[^"]*/{job}".*?</form>', self.content.decode())[0]
        fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', source))
        officer = re.search(rf'value="({role}-\w+)"', source)
        return fields | ({"officer": officer[1], "passphrase": PASSPHRASE} if officer else {})


class Visitor:
    def __init__(self, url, tls=None):
        self.url, self.tls, self.cookies = urlsplit(url), tls, SimpleCookie()

    def signed_in(self):
        assert self.get(f"/?{self.url.query}").status == 303
        return self

    def get(self, path, **headers):
        return self.send("GET", path, None, headers)

    def post(self, path, fields, **headers):
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        return self.send("POST", path, urlencode(fields), headers)

    def do(self, job, run="run", role="dpo", **typed):
        """Open a run's page, fill in one of its forms, and send it."""
        form = self.get(f"/runs/{run}").form(job, role)
        return self.post(f"/runs/{run}/{job}", form | typed)

    def send(self, method, path, body, headers):
        place = ("127.0.0.1", self.url.port)
        connection = (
            http.client.HTTPSConnection(*place, context=self.tls)
            if self.tls
            else http.client.HTTPConnection(*place)
        )
        path = self.url.path.rstrip("/") + path
        cookies = "; ".join(f"{name}={cookie.value}" for name, cookie in self.cookies.items())
        try:
            connection.request(method, path, body, {"Cookie": cookies} | headers)
            reply = connection.getresponse()
            for cookie in reply.headers.get_all("Set-Cookie", ()):
                self.cookies.load(cookie)
            return Answer(reply.status, reply.headers, reply.read())
        finally:
            connection.close()
