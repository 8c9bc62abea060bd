"""The commands by which IT looks after a site."""

from pathlib import Path
from typing import Any

import click
from click import argument, option

from gatekeeper.cli import flags
from gatekeeper.cli.flags import PATH
from gatekeeper.cli.reply import Command, Reply, asker

_OWN_KEYS = ("ca", "seal_key", "seal_cert", "seal_passphrase_file", "dpo", "controller", "crl")


@click.command(cls=Command)
@flags.site
@option("--trial", is_flag=True, help="Make a throwaway CA and keys.")
@option("--hospital", metavar="NAME", help="The name on every report.")
@option("--logo", type=PATH, metavar="FILE", help="A PNG, JPEG or SVG logo.")
@option("--templates", type=PATH, metavar="DIR", help="Report template overrides.")
@option("--seal-key", metavar="FILE|URI", help="The seal's PEM or PKCS#12 key, or a pkcs11: URI.")
@option("--seal-cert", type=PATH, metavar="PEM", help="Unless the key file holds it.")
@option("--seal-passphrase-file", type=PATH, metavar="FILE", help="Read by unattended runs.")
@option("--ca", type=PATH, multiple=True, metavar="FILE", help="The root certificate of your CA.")
@option("--dpo", type=PATH, multiple=True, metavar="FILE", help="An officer's certificate.")
@option("--controller", type=PATH, multiple=True, metavar="FILE", help="A controller's.")
@option("--crl", type=PATH, multiple=True, metavar="FILE", help="A revocation list.")
@option("--timestamp-url", metavar="URL", help="An in-house RFC 3161 server.")
def setup(trial: bool, logo: Path | None, templates: Path | None, **own: Any) -> Reply:
    """Create a site: keys, trust roots and ledger.

    Certificates and lists may be repeated. The seal's passphrase or PIN comes from
    GATEKEEPER_SEAL_PASSPHRASE, a file or a prompt.
    """
    from gatekeeper.core.errors import InputError
    from gatekeeper.report import branding
    from gatekeeper.site.trial import create_trial_site

    folder = flags.site_folder()
    InputError.raise_if_any(branding.problems(branding.Branding(logo, templates)))
    extras = {
        "logo": logo and str(logo.absolute()),
        "templates": templates and str(templates.absolute()),
        "timestamp_url": own["timestamp_url"],
    }
    if trial:
        if given := [name for name in (*_OWN_KEYS, "timestamp_url") if own[name]]:
            raise InputError(
                f"--trial makes its own keys, so it takes no {flags.spelt(given)}.",
                "Leave out one or the other.",
            )
        site = create_trial_site(folder, own["hospital"] or "Trial hospital", extras=extras)
    else:
        from gatekeeper.site.enrolment import Credentials, create_site

        if lacking := [n for n in ("hospital", "ca", "seal_key") if not own[n]]:
            raise InputError(
                f"A hospital's site needs {flags.spelt(lacking)}.",
                "docs/reference/site.md explains them. To try gatekeeper first, pass --trial.",
            )
        credentials = Credentials(
            authorities=own["ca"],
            seal_key=own["seal_key"],
            seal_certificate=own["seal_cert"],
            seal_passphrase_file=own["seal_passphrase_file"],
            officers={"dpo": own["dpo"], "controller": own["controller"]},
            crls=own["crl"],
        )
        site = create_site(folder, own["hospital"], credentials, extras=extras, ask=asker())

    roles = list(dict.fromkeys(holder.role for holder in site.settings.signers))
    document = {
        "site": str(site.folder),
        "hospital": site.hospital,
        "trial": site.trial,
        "trust": str(site.trust_path),
        "roles": roles,
    }
    lines = [
        f"Created the site of {site.hospital} in {site.folder}, for: {', '.join(roles)}.",
        "Pass it with --site, or set GATEKEEPER_SITE. Back it up: it holds the ledger.",
        f"Recipients verify with {site.trust_path}",
    ]
    if site.trial:
        lines.append("These are trial keys, and every report will say so.")
    return Reply(document, "\n".join(lines))


@click.command(cls=Command)
@argument("run", type=PATH)
@flags.site
def purge(run: Path, site: Path | None) -> Reply:
    """Delete the patient-level files that a run left."""
    from gatekeeper.pipeline.purge import purge

    files = purge(run, flags.site_folder())
    return Reply(
        {"status": "purged", "files": files},
        f"Deleted {files} files from {run / 'work'}, and noted that in the ledger.",
    )
