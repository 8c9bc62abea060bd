"""`desk`."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any

import click
from click import IntRange, option

from gatekeeper.cli import flags
from gatekeeper.cli.flags import PATH
from gatekeeper.cli.reply import Command, say, wants_json


@click.command(cls=Command)
@flags.site
@option("--port", type=IntRange(0, 65535), default=0, metavar="N", help="Default: any free one.")
@option("--host", default="127.0.0.1", metavar="IP", help="Any but a loopback address needs TLS.")
@option("--tls-certificate", type=PATH, metavar="FILE", help="The server's, as PEM.")
@option("--tls-key", type=PATH, metavar="FILE", help="Its key.")
def desk(
    port: int, host: str, tls_certificate: Path | None, tls_key: Path | None, **_: Any
) -> None:
    """Serve the officer's pages, to decide in a browser.

    Without TLS, the printed address holds a secret: whoever has it can use the desk. With TLS,
    only the client certificates of the site's officers are admitted.
    """
    from gatekeeper.desk.server import Tls

    if bool(tls_certificate) != bool(tls_key):
        raise click.UsageError("Give both --tls-certificate and --tls-key.")
    tls = Tls(tls_certificate, tls_key) if tls_certificate and tls_key else None
    serve_until_stopped(flags.site_folder(), host=host, port=port, tls=tls)


def serve_until_stopped(site: Path, **where: Any) -> None:
    """Print the desk's address, and serve it until Ctrl+C or SIGTERM."""
    from gatekeeper.desk.server import serving

    with suppress(KeyboardInterrupt), serving(site, **where) as url:
        say(json.dumps({"url": url, "site": str(site)}) if wants_json() else url, sys.stdout)
        if not wants_json():
            say("Open this address in a browser. Ctrl+C stops the desk.", sys.stderr)
        Event().wait()
